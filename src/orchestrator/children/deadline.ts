import { limits } from "../../protocol/limits.ts";
import { describeDuration } from "../../protocol/wording.ts";
import type { Charge } from "./contact.ts";

const againMs = 1000;

/** Stops a child that has used up its `timeoutMs`. Only the time for which it is running counts. */
export class Deadline {
  private readonly charge: Charge;
  private timer: NodeJS.Timeout | undefined;

  constructor(charge: Charge) {
    this.charge = charge;
  }

  /** To be called whenever the child has changed. */
  update(): void {
    clearTimeout(this.timer);
    const leftMs = this.leftMs();
    if (leftMs !== undefined) this.lookIn(Math.min(Math.max(0, leftMs), limits.timerMs));
  }

  private lookIn(ms: number): void {
    this.timer = setTimeout(() => this.look(), ms).unref();
  }

  private leftMs(): number | undefined {
    const { services, run, child } = this.charge;
    const { plan, brief, stopReason } = child;
    if (!plan.timeoutMs || brief.runningSince === undefined || stopReason || services.closing.aborted)
      return undefined;

    const clockMs = run.state.clockMs + Date.now() - run.state.updatedAt;
    return plan.timeoutMs - brief.spentMs - (clockMs - brief.runningSince);
  }

  private look(): void {
    const { run, child } = this.charge;
    const { key, timeoutMs = 0 } = child.plan;

    try {
      const reason = `It timed out after ${describeDuration(timeoutMs)}. Its session and files are kept: resume it, or retry with a larger timeoutMs.`;
      run.runs.now();
      if ((this.leftMs() ?? 1) > 0) this.update();
      else run.record({ type: "child.stopping", key, reason, isTimeout: true });
    } catch {
      // The store cannot be written, which the child's supervisor reports when it meets that too.
      this.lookIn(againMs);
    }
  }
}
