import { basename } from "node:path";
import { problemOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { describeDuration } from "../../protocol/wording.ts";
import { Doorbell } from "../doorbell.ts";
import { isStoreFailure } from "../persevere.ts";
import type { Services } from "../services.ts";
import type { ChildPlan, RunEnding, ScriptOutcome } from "../store/entries.ts";
import type { Run } from "../store/runs.ts";
import { type Child, isWaiting } from "../store/state.ts";
import { childResult } from "../store/view.ts";
import { type Input, type LaunchCall, type ScriptEnd, scriptFile } from "./sandbox/messages.ts";
import { Sandbox } from "./sandbox/sandbox.ts";

/** Checks a call and plans its children, or throws an error that the script receives. */
type Planner = (call: LaunchCall) => Promise<ChildPlan[]>;

/**
 * Plays a run's script from its first line. Outcomes that the journal holds are fed to it in their old
 * order and at their old times, and then new ones as they come: there is no separate mode for replay.
 */
export class Player {
  private readonly services: Pick<Services, "runtime" | "closing">;
  private readonly run: Run;
  private readonly plan: Planner;
  private readonly doorbell = new Doorbell();
  private readonly ending = new AbortController();

  constructor(services: Player["services"], run: Run, plan: Planner) {
    this.services = services;
    this.run = run;
    this.plan = plan;
  }

  /** To be called when the run has changed, or the host is closing. */
  wake(): void {
    if (this.run.state.ending || this.services.closing.aborted) this.ending.abort();
    this.doorbell.ring();
  }

  /** Resolves once the run's ending is recorded, by the script or by anyone else. */
  async play(): Promise<void> {
    if (this.run.state.ending) return;

    const sandbox = new Sandbox(this.services.runtime);
    try {
      await this.feed(sandbox);
    } catch (error) {
      if (!this.run.state.ending) throw error;
    } finally {
      await sandbox.close();
    }
  }

  private async feed(sandbox: Sandbox): Promise<void> {
    const { run } = this;
    const { spec, startedAt, heard, log, decidedCalls } = run.state;
    const unheard = new Set<string>();
    const refusals: ScriptOutcome[] = [];
    let input: Input = {
      type: "start",
      at: startedAt,
      script: spec.script,
      args: spec.args,
      seed: spec.seed,
    };
    let logged = 0;
    let refused = heard.filter(({ outcome }) => outcome.type === "refusal").length;

    for (let fed = 0; ; fed++) {
      const step = await sandbox.step(input, this.ending.signal);

      const lines = step.log.slice(Math.max(0, log.length - logged));
      logged += step.log.length;
      if (lines.length > 0) run.record({ type: "script.logged", lines });
      if (step.end) return this.end(endingOf(step.end, spec.scriptPath));

      for (const call of step.calls) {
        if (!decidedCalls.has(call.id)) await this.admit(call, refusals);
        for (const { key } of call.children) unheard.add(key);
      }

      if (fed === heard.length) {
        const outcome = refusals.shift() ?? (await this.nextResult(unheard));
        if (!outcome) return;
        if (outcome.type === "refusal" && ++refused > limits.refusals) {
          const message = `The script has had ${limits.refusals} launches refused. The last: ${outcome.problem.message}`;
          return this.end({ state: "failed", problem: { code: "limit", message } });
        }
        run.record({ type: "script.heard", outcome });
      }

      const next = heard[fed] as (typeof heard)[number];
      if (next.outcome.type === "result") unheard.delete(next.outcome.result.key);
      input = { type: "outcome", ...next };
    }
  }

  private async admit(call: LaunchCall, refusals: ScriptOutcome[]): Promise<void> {
    try {
      const children = await this.plan(call);
      this.ending.signal.throwIfAborted();
      this.run.record({ type: "script.launched", call: call.id, children });
    } catch (error) {
      if (this.ending.signal.aborted || isStoreFailure(error)) throw error;
      refusals.push({ type: "refusal", call: call.id, problem: problemOf(error) });
    }
  }

  /** The result of whichever child settled first. `undefined` if the run is to end instead. */
  private async nextResult(unheard: Set<string>): Promise<ScriptOutcome | undefined> {
    const { run } = this;
    const { timeoutMs } = run.state.spec;

    while (true) {
      this.ending.signal.throwIfAborted();

      const child = firstSettled([...unheard].flatMap((key) => run.state.children.get(key) ?? []));
      if (child) return { type: "result", result: childResult(run, child), brief: child.brief.number };

      const isTimed = timeoutMs !== undefined && !isWaiting(run.state);
      const leftMs = isTimed ? timeoutMs - run.state.spentMs - (Date.now() - run.state.updatedAt) : undefined;
      if (timeoutMs !== undefined && leftMs !== undefined && leftMs <= 0) {
        const message = `The run used up its ${describeDuration(timeoutMs)}. Retry it with more time: what has finished is reused.`;
        this.end({ state: "failed", problem: { code: "timeout", message } });
        return undefined;
      }
      await this.doorbell.wait(leftMs);
    }
  }

  private end(ending: RunEnding): void {
    if (!this.run.state.ending) this.run.record({ type: "run.ending", ending });
  }
}

function firstSettled(children: Child[]): Child | undefined {
  const orderOf = (child: Child | undefined): number =>
    child?.phase.state === "settled" ? child.phase.order : Infinity;
  return children.reduce<Child | undefined>(
    (first, child) => (orderOf(child) < orderOf(first) ? child : first),
    undefined,
  );
}

function endingOf(end: ScriptEnd, scriptPath: string | undefined): RunEnding {
  if (end.state === "complete") return end;

  // The sandbox wraps the script in one line. A script that nobody wrote has no place worth naming.
  const [, line, column] = new RegExp(`${scriptFile}:(\\d+):(\\d+)`).exec(end.stack ?? "") ?? [];
  const place = line && scriptPath ? ` (${basename(scriptPath)}:${Number(line) - 1}:${column})` : "";
  return { state: "failed", problem: { ...end.problem, message: end.problem.message + place } };
}
