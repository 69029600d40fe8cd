import type { Attempt } from "../domain/state.ts";
import type { ChildContext } from "./context.ts";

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
