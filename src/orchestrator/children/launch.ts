import { messageOf } from "../../base/errors.ts";
import { newToken } from "../../base/ids.ts";
import { oneLine } from "../../base/text.ts";
import { type Attempt, currentAttempt } from "../domain/state.ts";
import type { PoolKey } from "../ports/executor.ts";
import { launcherRequest } from "../state/launcher.ts";
import { chooseBackend } from "./choose-backend.ts";
import type { ChildContext } from "./context.ts";

/** Records a new attempt, and gives the child's backend the ticket for it. */
export async function startAttempt(context: ChildContext): Promise<void> {
  const { services, run, child } = context;
  const { key, label } = child.plan;
  const { callerPane } = run.state.spec;
  const { callerTerminal } = services;
  if (child.backend === callerTerminal.backend && !(await callerTerminal.hasRoom(callerPane)))
    return leaveCallerTerminal(context);
  if (child.stop) return;

  const { token, digest } = newToken();
  run.record({ type: "attempt.started", key, ticket: digest });
  run.show(child, { tool: undefined });

  const attempt = currentAttempt(child) as Attempt;
  const { number } = attempt;
  await services.executor
    .start(child, attempt, {
      ticket: { run: run.id, key, attempt: number, ticket: token },
      launcher: launcherRequest(services, oneLine(label || key, 40), [token, run.id, key, String(number)]),
      callerPane,
      poolKey: () => resolvePoolKey(context),
    })
    .catch(async (error: unknown) => {
      if (attempt.redeemed || attempt.isOver) return;
      const crash = { reason: oneLine(messageOf(error), 600), resumes: child.prompt.resumes + 1 };
      run.record({ type: "attempt.ended", key, crash });
      if (attempt.backend === callerTerminal.backend) await leaveCallerTerminal(context);
    });
}

async function leaveCallerTerminal({ services, run, child }: ChildContext): Promise<void> {
  const backend = await chooseBackend(services);
  run.record({ type: "child.moved", key: child.plan.key, backend });
  run.note(
    `${services.callerTerminal.title} could not open a pane for a child, so the child uses the backend "${backend}" instead.`,
  );
}

/** Starts a spare pi for the next child. */
export async function warmUp(context: ChildContext): Promise<void> {
  const { services, run, child } = context;
  const poolKey = await resolvePoolKey(context);
  const { spares } = run.state.spec;
  if (spares && !run.state.ending && child.plan.backend === child.backend)
    services.executor.warmUp(child.backend, poolKey, spares);
}

async function resolvePoolKey({ run, environment }: ChildContext): Promise<PoolKey> {
  return { pi: run.state.spec.pi, env: await environment.get() };
}

/** Ends every process of these attempts, which must be over. */
export function endAttempts(
  { services: { agent, executor }, run, child }: Pick<ChildContext, "services" | "run" | "child">,
  attempts: Attempt[],
): Promise<void> {
  return executor.endAttempts(child, attempts, {
    shellsFile: ({ number }) => run.layout.shells(child.plan, number),
    needsTimeToExit: () => agent.isSavingLogin(run.state.spec.agentDirectory),
  });
}
