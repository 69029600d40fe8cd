import { isDeepStrictEqual } from "node:util";
import { canonicalJson } from "../../base/json.ts";
import {
  type Child,
  currentChildren,
  outcomeForScript,
  type RunState,
  scriptKeyOf,
} from "../domain/state.ts";
import type { ScriptCall, ScriptInput, ScriptStep } from "../ports/script-engine.ts";
import { childResult } from "../state/result.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { Rewind, ScriptOutcome } from "../storage/schemas/entries.ts";
import { inputFor, startInput } from "./inputs.ts";

// Works out what a script would have done if it had never received some failures. The script is run twice with no effects:
// once on its real history, and once without those failures. A call that both runs make is kept.

export interface RewindPlan {
  rewind: Rewind;
  /** The script has received a failure that no longer applies. */
  forgetsFailures: boolean;
  /** The script would still end without waiting for the resumed children. */
  endsAnyway: boolean;
  /** The children that the script launched only because of those failures. */
  superseded: Child[];
  /** The children that stay, and whose results the script has not received yet. */
  awaited: Child[];
}

/** Plans a rewind for the children that are about to be resumed. The run must not change in the meantime. */
export async function planRewind(
  { startScript, closing }: Pick<Services, "startScript" | "closing">,
  run: Run,
  resumed: Child[],
): Promise<RewindPlan> {
  const [real, rewound] = [startScript(), startScript()];

  try {
    const calls = await decidedCalls(run.state, (input) => real.step(input, closing));
    return await new DryRun(run, resumed, calls, (input) => rewound.step(input, closing)).plan();
  } finally {
    await Promise.all([real.close(), rewound.close()]);
  }
}

/** Returns whether an outcome is the failure of a child that has been resumed since, or is about to be. */
export function isOutdatedFailure(state: RunState, outcome: ScriptOutcome, resumed: Child[]): boolean {
  const child = outcome.type === "result" && !outcome.result.ok && state.byScriptKey.get(outcome.result.key);
  return Boolean(
    child && (resumed.includes(child) || (outcomeForScript(child)?.state ?? "complete") === "complete"),
  );
}

type Stepper = (input: ScriptInput) => Promise<ScriptStep>;

async function decidedCalls(state: RunState, step: Stepper): Promise<ScriptCall[]> {
  const inputs = [startInput(state), ...state.received.map((received) => inputFor(state, received))];
  const calls: ScriptCall[] = [];

  for (const input of inputs) calls.push(...(await step(input)).calls);
  return calls.filter(({ id }) => state.decidedCalls.has(id));
}

/** Identifies a call by what it asks. A launch only checks a lane's later stages, so they are left out. */
function identityOf(call: ScriptCall): string {
  return canonicalJson({ ...call, id: undefined, later: undefined });
}

class DryRun {
  private readonly run: Run;
  private readonly resumed: Child[];
  private readonly step: Stepper;
  private readonly oldCalls: ScriptCall[];
  /** The old calls that have not been made again, oldest first, by what they ask. */
  private readonly unmatched: Map<string, ScriptCall[]>;
  /** The calls that were made again, by their old numbers. */
  private readonly kept = new Map<number, Rewind["calls"][number]>();
  private readonly launched = new Set<Child>();
  private readonly received: number[] = [];
  private logged = 0;
  private hasEnded = false;

  constructor(run: Run, resumed: Child[], oldCalls: ScriptCall[], step: Stepper) {
    this.run = run;
    this.resumed = resumed;
    this.step = step;
    this.oldCalls = oldCalls;
    this.unmatched = Map.groupBy(oldCalls, identityOf);
  }

  async plan(): Promise<RewindPlan> {
    const { state } = this.run;
    const due = [...state.received.entries()].filter(
      ([, { outcome }]) => !isOutdatedFailure(state, outcome, this.resumed),
    );
    const forgetsFailures = due.length < state.received.length;
    await this.feed(startInput(state));

    // An outcome whose call the script has not made again stays in the list, because that call may still come.
    for (let at = 0; !this.hasEnded; ) {
      const index = due.findIndex(([, { outcome }]) => this.isAwaited(outcome));
      const [next] = index < 0 ? [] : due.splice(index, 1);
      if (!next) break;

      const [place, received] = next;
      const input = inputFor(state, received);
      at = Math.max(at, received.at);
      this.received.push(place);
      await this.feed(
        input.type === "reply"
          ? { ...input, at, call: this.kept.get(input.call)?.to as number }
          : { ...input, at },
      );
    }

    const { received, logged } = this;
    const rewind = { received, calls: [...this.kept.values()], logged, restores: this.restores() };
    const outcomes = received.map((place) => state.received[place]?.outcome);
    const receivedKeys = new Set(outcomes.map((each) => each?.type === "result" && each.result.key));
    const awaited = [...this.launched].filter((child) => !receivedKeys.has(scriptKeyOf(child)));
    const superseded = currentChildren(state).filter((child) => !this.launched.has(child));
    return { rewind, forgetsFailures, superseded, awaited, endsAnyway: await this.endsOnFailures(awaited) };
  }

  /** Returns whether the script ends at once, given the children that failed just as it ended the first time. */
  private async endsOnFailures(awaited: Child[]): Promise<boolean> {
    const { run } = this;

    for (const child of awaited) {
      const outcome = outcomeForScript(child);
      if (this.hasEnded || outcome?.state !== "failed" || this.resumed.includes(child)) continue;
      const result = childResult({ run, child }, outcome, child.revision);
      this.hasEnded =
        (await this.step({ type: "result", at: run.state.updatedAt, result })).end !== undefined;
    }
    return this.hasEnded;
  }

  private async feed(input: ScriptInput): Promise<void> {
    const { calls, log, end } = await this.step(input);
    this.logged += log.length;
    this.hasEnded = end !== undefined;

    for (const call of end ? [] : calls) {
      const candidates = this.unmatched.get(identityOf(call));
      const old = candidates?.[0] && this.stillHolds(candidates[0]) ? candidates.shift() : undefined;
      if (!old) continue;

      this.kept.set(old.id, { from: old.id, to: call.id, after: this.received.length });
      for (const child of this.run.state.launches.get(old.id) ?? []) this.launched.add(child);
    }
  }

  /** Returns whether an old call's reply is still valid. A read is repeated if a failure affected what it read. */
  private stillHolds(old: ScriptCall): boolean {
    if (old.type === "status") {
      const reply = this.run.state.replies.get(old.id)?.reply;
      const { key, ok } = (reply?.value ?? {}) as { key?: string; ok?: boolean };
      return ok !== false || !this.resumed.some((child) => scriptKeyOf(child) === key);
    }
    if (old.type !== "state.get") return true;
    return this.oldCalls.every(
      (call) =>
        call.id > old.id || call.type !== "state.set" || call.name !== old.name || this.kept.has(call.id),
    );
  }

  private isAwaited(outcome: ScriptOutcome): boolean {
    if (outcome.type === "reply") return this.kept.has(outcome.call);
    return this.launched.has(this.run.state.byScriptKey.get(outcome.result.key) as Child);
  }

  /** Undoes what the dropped calls did to the mission's state, except where another run has changed it since. */
  private restores(): Rewind["restores"] {
    const { replies, stateChanges } = this.run.state;
    const changes = [...replies].flatMap(([call, { sets }]) =>
      sets ? { ...sets, isKept: this.kept.has(call) } : [],
    );

    return [...Map.groupBy(changes, ({ name }) => name)].flatMap(([name, all]) => {
      const { mission, isKept, value } = all.at(-1) as (typeof all)[number];
      if (isKept || !isDeepStrictEqual(this.run.missionState().get(name), value)) return [];

      const lastKept = all.findLast((change) => change.isKept);
      return { mission, name, value: lastKept ? lastKept.value : stateChanges.get(name)?.from };
    });
  }
}
