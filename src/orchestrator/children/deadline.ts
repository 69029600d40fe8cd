import { limits } from "../../base/limits.ts";
import { describeDuration } from "../../base/text.ts";
import type { ChildContext } from "./context.ts";

const retryMs = 1000;

/**
 * Stops a child that has used up its `timeoutMs`. Only the time that the child spends running counts. Returns a
 * function to call whenever the child has changed.
 */
export function watchDeadline({ services, run, child }: ChildContext): () => void {
  let cancelTimer: (() => void) | undefined;

  function update(): void {
    cancelTimer?.();
    const leftMs = timeLeft();
    if (leftMs !== undefined) checkAfter(Math.min(Math.max(0, leftMs), limits.timerMs));
  }

  function checkAfter(ms: number): void {
    cancelTimer = services.clock.after(ms, check);
  }

  function timeLeft(): number | undefined {
    const { plan, prompt, stop } = child;
    if (!plan.timeoutMs || prompt.runningSince === undefined || stop || services.closing.aborted)
      return undefined;

    const clockMs = run.state.clockMs + services.clock.now() - run.state.updatedAt;
    return plan.timeoutMs - prompt.spentMs - (clockMs - prompt.runningSince);
  }

  function check(): void {
    const { key, timeoutMs = 0 } = child.plan;

    try {
      const reason = `It timed out after ${describeDuration(timeoutMs)}. Its session and files are kept: resume it, or retry with a larger timeoutMs.`;
      run.now();
      if ((timeLeft() ?? 1) > 0) update();
      else run.record({ type: "child.stopping", key, reason, isTimeout: true });
    } catch {
      // The store cannot be written. The child's supervisor reports that when its own next write fails.
      checkAfter(retryMs);
    }
  }

  update();
  return update;
}
