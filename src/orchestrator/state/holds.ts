import type { Pause } from "../storage/schemas/entries.ts";
import type { RunChild } from "./run.ts";
import { limitPause } from "./spending.ts";

// Finds the pauses that keep a child from its next request until somebody acts. The script does not notice them.

export const providerPause: Pause = {
  cause: "provider",
  message: "It is waiting for its provider, and will continue by itself.",
};

/** Returns the pause that was requested for this child, for its run, or for an enclosing child or run. */
export function requestedPause({ run, child }: RunChild): Pause | undefined {
  const parents = run.enclosing().flatMap(({ parent }) => parent?.child ?? []);
  const requests = [
    child.pauseRequest,
    ...parents.map(({ pauseRequest }) => (pauseRequest?.cause === "user" ? pauseRequest : undefined)),
    ...run.enclosing().map(({ state }) => state.pauseRequest),
  ];
  // A worktree stays on its own branch, whatever the checkout does.
  return requests.find((pause) => pause && (pause.cause !== "branch" || !run.handoffOf(child)));
}

export function holdOn(runChild: RunChild): Pause | undefined {
  return requestedPause(runChild) ?? limitPause(runChild.run);
}
