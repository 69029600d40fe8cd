import type { TerminalAccess } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { type Child, currentAttempt } from "../domain/state.ts";
import { attemptHandle } from "../ports/terminal.ts";
import type { RunChild } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { chooseTerminal } from "./choose-backend.ts";

/** Shows a child's terminal, and returns how the user can reach it. A headless child is first moved to a terminal. */
export async function openTerminal(services: Services, { run, child }: RunChild): Promise<TerminalAccess> {
  if (child.backend === "headless" && isRunning(child)) {
    const backend = await chooseTerminal(services, "auto", run.state.spec.callerPane);
    if (isRunning(child)) run.record({ type: "child.moved", key: child.plan.key, backend });
  }
  await run.until(() => !isRunning(child) || hasArrived(child), services.closing);

  const attempt = currentAttempt(child);
  const access =
    attempt &&
    attempt.backend !== "headless" &&
    (await services.terminals[attempt.backend].show(attemptHandle(child, attempt)));
  if (access) return access;

  throw new LanesError("no_terminal", `"${child.plan.key}" has no terminal: ${whyNot(child)}`);
}

function isRunning({ phase, prompt, attempts, backend }: Child): boolean {
  const isBetweenPlaces = phase.state === "pending" && (attempts.at(-1)?.backend ?? backend) !== backend;
  return (phase.state === "running" || isBetweenPlaces) && !prompt.gated;
}

function hasArrived(child: Child): boolean {
  const attempt = currentAttempt(child);
  return attempt?.backend === child.backend && attempt.redeemed !== undefined;
}

function whyNot({ phase }: Child): string {
  if (phase.state === "settled") return "it has ended. Resume it to talk to it again.";
  if (phase.state === "paused" && phase.pause.cause === "question")
    return "it waits for an answer. Answer it first.";
  return `it is not running now.${phase.state === "paused" ? ` ${phase.pause.message}` : ""}`;
}
