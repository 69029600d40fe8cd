import { LanesError } from "../../protocol/errors.ts";
import {
  type ApplyView,
  describeApply,
  describeKept,
  describeStep,
  isSetAside,
} from "../../protocol/handoffs.ts";
import { hasStore } from "../../protocol/project.ts";
import { newId } from "../../protocol/starting.ts";
import { plainText } from "../../protocol/wording.ts";
import { onCancel } from "../cancel.ts";
import type { Invocation } from "../invocation.ts";

export interface ApplyFlags {
  check?: string;
  markers?: boolean;
  only?: string[];
}

export async function apply(
  invocation: Invocation,
  run: string,
  keys: string[],
  flags: ApplyFlags,
): Promise<number> {
  const { cwd, env } = invocation;
  const { check, markers = false, only: files } = flags;
  if (files && keys.length !== 1)
    throw new LanesError("usage", "--only takes files of one handoff. Name its key.");
  if (check?.trim() === "") throw new LanesError("usage", '--check needs a command, such as "npm test".');
  invocation.requireRuns(run);

  const id = newId();
  const progress = new TrainProgress();
  const client = invocation.connect({
    handlers: { changed: ({ applies }) => progress.update(applies.find((each) => each.id === id)) },
  });
  // If the host is lost meanwhile, that error is the one reported.
  onCancel(() => client.call("apply.cancel", { id }).catch(() => {}));

  const handoffs = keys.length > 0 ? keys.map((key) => ({ run, key, files })) : [{ run }];
  const result = await client.call("apply.start", { id, handoffs, markers, check, cwd, env });
  progress.update(result);

  const passed = result.error ? [] : result.steps.filter((step) => !isSetAside(step) && !step.files);
  const { kept } = await client.call("handoffs.release", { handoffs: passed });
  const report = [...describeApply(result), ...kept.map(describeKept)].map(plainText);
  invocation.answer(result, () => (result.error ? [] : report));

  if (result.error && !invocation.json) console.error([...report, ...conflictAdvice(result)].join("\n"));
  return result.error || result.steps.some(isSetAside) ? 1 : 0;
}

function conflictAdvice({ error, steps }: ApplyView): string[] {
  const step = steps.find(({ state }) => state === "conflict");
  if (error?.code !== "conflict" || !step) return [];
  return [`To send it back: pi-lanes resolve ${step.run} ${step.key}`, "For markers: add --markers"];
}

/** One line on standard error for each change in a step of a train. */
class TrainProgress {
  private readonly said = new Set<string>();

  update(train: ApplyView | undefined): void {
    if (train?.check === undefined) return;

    for (const [index, step] of train.steps.entries()) {
      const output = step.logPath && step.state !== "passed" ? `. Output: ${step.logPath}` : "";
      const line = plainText(
        `[${index + 1}/${train.steps.length}] ${step.title}: ${describeStep(step)}${output}`,
      );
      if (step.state !== "waiting" && !this.said.has(line)) console.error(line);
      this.said.add(line);
    }
  }
}

export async function undo(invocation: Invocation): Promise<number> {
  if (!hasStore(invocation.project)) throw new LanesError("refused", "There is no apply to undo.");

  const undone = await invocation.connect().call("apply.undo", { id: newId() });
  invocation.answer(undone, () => describeApply(undone).map(plainText));
  return 0;
}

export async function resolveConflict(invocation: Invocation, run: string, key: string): Promise<number> {
  invocation.requireRuns(run);
  const client = invocation.connect();
  await client.call("handoff.sendConflict", { run, key, env: invocation.env });

  const { children } = await client.call("run.get", { run });
  const id = children.find((child) => child.key === key)?.reusedFrom ?? run;
  invocation.answer(await client.call("run.get", { run: id }), () => [
    `Sent back. To follow it: pi-lanes wait ${id}`,
  ]);
  return 0;
}
