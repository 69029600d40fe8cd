import type { Json } from "../base/json.ts";
import type { RunStatus } from "./runs.ts";

// Schedules as clients see them. `pi-lanes --json` prints these.

export type Timing =
  | { type: "once"; at: number }
  /** Due at each whole multiple of `ms` after `from`. */
  | { type: "every"; ms: number; from: number }
  | { type: "cron"; expression: string; zone: string };

export interface ScheduleView {
  id: string;
  name: string;
  timing: Timing;
  catchUp: "latest" | "none";
  /** A schedule that is `done` will never be due again. */
  state: "active" | "paused" | "done";
  nextAt?: number;
  scriptPath?: string;
  args: Record<string, Json>;
  /** The last time that the schedule was due or was run by hand. */
  last?: {
    at: number;
    /** The status of the run, or the reason why no run started. */
    state: RunStatus | "skipped" | "missed" | "refused";
    run?: string;
    error?: string;
  };
}

export const durationUnits = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

export function localZone(): string {
  // If TZ holds an unknown zone, Node reports no zone and uses UTC.
  return new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
}
