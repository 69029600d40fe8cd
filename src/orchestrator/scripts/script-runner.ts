import { basename } from "node:path";
import { describeDuration } from "../../base/text.ts";
import type { Environment } from "../../platform/environment.ts";
import { type Child, isWaiting, outcomeForScript, type RunState } from "../domain/state.ts";
import { type RunningScript, type ScriptCall, type ScriptEnd, scriptFile } from "../ports/script-engine.ts";
import { WakeSignal } from "../ports/wake-signal.ts";
import { childResult } from "../state/result.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { RunEnding, ScriptOutcome } from "../storage/schemas/entries.ts";
import { callDispatcher, type Dispatch, findDrift, type Planner } from "./call-dispatcher.ts";
import { inputFor, startInput } from "./inputs.ts";
import { Quota } from "./quota.ts";
import { endingOfReturn } from "./run-outcome.ts";

interface ScriptDependencies {
  plan: Planner;
  environment: () => Promise<Environment>;
}

const maxErrorCharacters = 64 * 1024;

/** What a script is waiting for: children by their keys, and calls that may get a reply. */
interface AwaitedOutcomes {
  keys: Set<string>;
  calls: Map<number, ScriptCall>;
}

/**
 * Runs a run's script from its first line. The script first gets the outcomes in the journal, in their old order and
 * with their old times, and then new outcomes as they come. There is no separate mode for replay.
 */
export class ScriptRunner {
  private readonly services: Pick<Services, "agent" | "clock" | "executor" | "startScript" | "closing">;
  private readonly run: Run;
  private readonly dependencies: ScriptDependencies;
  private readonly wakeSignal: WakeSignal;
  /** Aborts the current execution of the script, and every call that is being served for it. */
  private execution = new AbortController();
  /** How many times the script had been rewound when the current execution began. */
  private replays = 0;

  constructor(services: ScriptRunner["services"], run: Run, dependencies: ScriptDependencies) {
    this.services = services;
    this.run = run;
    this.dependencies = dependencies;
    this.wakeSignal = new WakeSignal(services.clock);
  }

  /** Call this when the run has changed, or when the host is closing. */
  wake(): void {
    if (this.isOvertaken || this.services.closing.aborted) this.execution.abort();
    this.wakeSignal.notify();
  }

  /** Resolves once the run's ending is recorded, by the script or by anyone else. */
  async play(): Promise<void> {
    while (!this.run.state.ending) await this.playOnce();
  }

  private get isOvertaken(): boolean {
    return this.run.state.ending !== undefined || this.run.state.replays !== this.replays;
  }

  private async playOnce(): Promise<void> {
    const execution = new AbortController();
    const sandbox = this.services.startScript();
    const { environment, plan } = this.dependencies;
    const context = { services: this.services, run: this.run, environment, signal: execution.signal };
    const dispatch = callDispatcher(context, plan, (error) => {
      execution.abort(error);
      this.wakeSignal.notify();
    });
    this.execution = execution;
    this.replays = this.run.state.replays;

    try {
      await this.feed(sandbox, dispatch);
    } catch (error) {
      // A rewind or an ending aborts the script on purpose.
      if (!this.isOvertaken) throw error;
    } finally {
      execution.abort();
      await sandbox.close();
    }
  }

  private async feed(sandbox: RunningScript, dispatch: Dispatch): Promise<void> {
    const { run } = this;
    const { received, log, replies } = run.state;
    const { signal } = this.execution;
    const awaited: AwaitedOutcomes = { keys: new Set(), calls: new Map() };
    const quota = new Quota();
    let input = startInput(run.state);
    let logged = run.state.rewoundLines;

    for (let fed = 0; ; fed++) {
      const step = await sandbox.step(input, signal);
      signal.throwIfAborted();

      const lines = step.log.slice(Math.max(0, log.length - logged));
      logged += step.log.length;
      if (lines.length > 0) run.record({ type: "script.logged", lines });
      if (step.end) return this.finish(endingOf(step.end, run.state));

      const problem = findDrift(run.state, step.calls) ?? quota.count(step.calls);
      if (problem) return this.end({ state: "failed", problem });

      for (const call of step.calls) {
        await dispatch(call);
        signal.throwIfAborted();
        if (call.type === "launch" && !replies.has(call.id))
          for (const { key } of call.children) awaited.keys.add(key);
        else awaited.calls.set(call.id, call);
      }

      if (fed === received.length)
        run.record({ type: "script.received", outcome: await this.until(() => this.firstOf(awaited)) });
      input = inputFor(run.state, received[fed] as (typeof received)[number]);

      if (input.type === "result") {
        awaited.keys.delete(input.result.key);
      } else if (input.type === "reply") {
        quota.countReply(awaited.calls.get(input.call), input.reply);
        awaited.calls.delete(input.call);
      }
    }
  }

  /** Returns the awaited outcome that was settled first, if any. */
  private firstOf({ keys, calls }: AwaitedOutcomes): ScriptOutcome | undefined {
    const { run } = this;
    let first: { order: number; outcome: () => ScriptOutcome } | undefined;

    for (const call of calls.keys()) {
      const order = run.state.replies.get(call)?.order ?? Infinity;
      if (order < (first?.order ?? Infinity)) first = { order, outcome: () => ({ type: "reply", call }) };
    }
    for (const key of keys) {
      const child = run.state.byScriptKey.get(key) as Child;
      const { phase, success } = child;
      if (phase.state !== "settled" || phase.order >= (first?.order ?? Infinity)) continue;

      const outcome = (): ScriptOutcome => ({
        type: "result",
        result: childResult(
          { run, child },
          outcomeForScript(child) ?? phase.outcome,
          (success ?? child).revision,
        ),
        prompt: success?.prompt ?? child.prompt.number,
      });
      first = { order: phase.order, outcome };
    }
    return first?.outcome();
  }

  /** Waits until `look` returns a value. Ends the run if its time runs out first. */
  private async until<Value>(look: () => Value | undefined): Promise<Value> {
    const { state } = this.run;
    const { timeoutMs } = state.spec;

    while (true) {
      this.execution.signal.throwIfAborted();
      const value = look();
      if (value) return value;

      const isTimed = timeoutMs !== undefined && !isWaiting(state);
      const now = this.run.now();
      const leftMs = isTimed ? timeoutMs - state.spentMs - (now - state.updatedAt) : undefined;
      if (isTimed && Number(leftMs) <= 0) {
        const message = `The run used up its ${describeDuration(timeoutMs)}. Resume it, or retry it with more time. Nothing is paid for twice.`;
        this.end({ state: "failed", problem: { code: "timeout", message } });
        this.execution.abort();
      } else {
        await this.wakeSignal.wait(leftMs);
      }
    }
  }

  /** Ends the run. If a spent budget made the script fail, the running children may finish first. */
  private async finish(ending: RunEnding): Promise<void> {
    const isOverBudget = ending.state === "failed" && ending.problem.code === "budget_exhausted";
    if (isOverBudget) await this.until(() => this.run.state.unsettled.size === 0 || undefined);
    this.end(ending);
  }

  private end(ending: RunEnding): void {
    if (!this.run.state.ending) this.run.record({ type: "run.ending", ending });
  }
}

function endingOf(end: ScriptEnd, state: RunState): RunEnding {
  if (end.state === "complete") return endingOfReturn(state, end);
  const { scriptPath } = state.spec;

  // The sandbox adds one line before the script. A generated script has no file, so no place is named.
  const [, line, column] = new RegExp(`${scriptFile}:(\\d+):(\\d+)`).exec(end.stack ?? "") ?? [];
  const place = line && scriptPath ? ` (${basename(scriptPath)}:${Number(line) - 1}:${column})` : "";
  const { code, message } = end.problem;
  const rest = message.length - maxErrorCharacters;
  const shown = rest > 0 ? `${message.slice(0, maxErrorCharacters)}… and ${rest} more characters` : message;
  return { state: "failed", problem: { code, message: shown + place }, isThrown: true };
}
