import { limits } from "../../base/limits.ts";
import { describeDuration } from "../../base/text.ts";
import type { ChildContext } from "./context.ts";

const retryMs = 1000;

/** Stops a child that has used up its `timeoutMs`. Only the time that the child spends running counts. */
export class Deadline {
  private readonly context: ChildContext;
  private cancelTimer: (() => void) | undefined;

  constructor(context: ChildContext) {
    this.context = context;
  }

  /** Sets the timer again. Call this whenever the child has changed. */
  update(): void {
    this.cancelTimer?.();
    const leftMs = this.leftMs();
    if (leftMs !== undefined) this.checkAfter(Math.min(Math.max(0, leftMs), limits.timerMs));
  }

  private checkAfter(ms: number): void {
    this.cancelTimer = this.context.services.clock.after(ms, () => this.check());
  }

  private leftMs(): number | undefined {
    const { services, run, child } = this.context;
    const { plan, prompt, stop } = child;
    if (!plan.timeoutMs || prompt.runningSince === undefined || stop || services.closing.aborted)
      return undefined;

    const clockMs = run.state.clockMs + services.clock.now() - run.state.updatedAt;
    return plan.timeoutMs - prompt.spentMs - (clockMs - prompt.runningSince);
  }

  private check(): void {
    const { run, child } = this.context;
    const { key, timeoutMs = 0 } = child.plan;

    try {
      const reason = `It timed out after ${describeDuration(timeoutMs)}. Its session and files are kept: resume it, or retry with a larger timeoutMs.`;
      run.now();
      if ((this.leftMs() ?? 1) > 0) this.update();
      else run.record({ type: "child.stopping", key, reason, isTimeout: true });
    } catch {
      // The store cannot be written. The child's supervisor reports that when its own next write fails.
      this.checkAfter(retryMs);
    }
  }
}
