import { messageOf } from "../../protocol/errors.ts";
import { nodeMode, runtimeFile } from "../../protocol/runtime.ts";
import { oneLine } from "../../protocol/wording.ts";
import { type Attempt, openAttempt } from "../store/state.ts";
import { type Charge, newToken, seatOf } from "./contact.ts";

/** Records a new attempt, and has the child's backend start the launcher with its ticket. */
export async function startAttempt({ services, run, child }: Charge): Promise<void> {
  const { key, label, backend } = child.plan;
  const ticket = newToken();
  run.record({ type: "attempt.started", key, ticket: ticket.digest });
  run.show(child, { tool: undefined });

  const attempt = openAttempt(child) as Attempt;
  const launcher = runtimeFile(services.runtime, "launcher.cjs");
  await services.backends[backend]
    .start(seatOf(child, attempt), {
      title: oneLine(label || key, 40),
      file: services.runtime.node,
      args: [launcher, services.project.store, run.id, key, String(attempt.number), ticket.token],
      env: { HOME: process.env.HOME ?? "/", PATH: process.env.PATH ?? "", ...nodeMode },
    })
    .catch((error: unknown) => {
      if (attempt.redeemed || attempt.isOver) return;
      const loss = { reason: oneLine(messageOf(error), 600), resumes: child.brief.resumes + 1 };
      run.record({ type: "attempt.ended", key, loss });
    });
}
