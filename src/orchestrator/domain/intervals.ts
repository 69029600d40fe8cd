import type { Interval } from "../../api/runs.ts";
import type { Child } from "./state.ts";

const maxIntervals = 50;

function kindOf({ phase, prompt }: Child): Interval["kind"] | undefined {
  const kinds = {
    pending: "queued",
    paused: "waiting",
    running: prompt.gated ? "gate" : "working",
    settled: undefined,
  } as const;
  return kinds[phase.state];
}

/** Ends the child's current interval and starts a new one, if the last entry changed what the child is doing. */
export function noteInterval(child: Child, at: number): void {
  const kind = kindOf(child);
  const current = child.intervals.find(({ to }) => to === undefined);
  if (current?.kind === kind) return;

  const past = child.intervals.map((interval) => (interval === current ? { ...interval, to: at } : interval));
  child.intervals = [...past, ...(kind ? [{ kind, from: at }] : [])].slice(-maxIntervals);
}
