import { describeDuration, oneLine } from "../../base/text.ts";
import type { Child } from "../domain/state.ts";
import type { RunChild } from "../state/run.ts";

// A child that has been silent for a long time needs attention. We report that once for each prompt.

function attentionId({ plan, prompt }: Child): string {
  return `${plan.id}.${prompt.number}.alarm`;
}

export function hasAskedForAttention(child: Child): boolean {
  return child.messages.has(attentionId(child));
}

export function askForAttention({ run, child }: RunChild, quietMs: number): void {
  const tool = run.activity.get(child)?.tool;
  const doing = tool ? `in one call to ${oneLine(tool, 64)}` : "waiting for its model";
  const message = `The child has been ${doing} for ${describeDuration(quietMs)}. If you expect that, do nothing. Otherwise look at what it is doing, then steer it or stop it.`;

  run.record({
    type: "child.messaged",
    key: child.plan.key,
    message: { id: attentionId(child), reason: "needs_attention", message },
  });
  run.show(child, { needsAttention: true });
}
