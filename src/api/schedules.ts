import type { Json } from "../base/json.ts";
import type { RunStatus } from "./runs.ts";

// How schedules look from outside. `pi-lanes --json` prints these.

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
  /** One that is `done` has no time left. */
  state: "active" | "paused" | "done";
  nextAt?: number;
  scriptPath?: string;
  args: Record<string, Json>;
  /** The last time that it came due, or was run by hand. */
  last?: {
    at: number;
    /** How its run stands, or else why it has none. */
    state: RunStatus | "skipped" | "missed" | "refused";
    run?: string;
    error?: string;
  };
}

export const durationUnits = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

export function localZone(): string {
  // Node names no zone if TZ holds one that it does not know, and then keeps UTC.
  return new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
}
