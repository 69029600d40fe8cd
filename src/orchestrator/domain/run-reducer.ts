import type { Interval } from "../../api/runs.ts";
import type { Entry, Recorded, Rewind, RunEnding } from "../storage/schemas/entries.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";
import { addChild, type ChildEntry, launchedAfter, notePauseAtStop, reduceChild } from "./child-reducer.ts";
import { type Child, endsAllWork, isTimeout, isWaiting, type RunState, scriptKeyOf } from "./state.ts";

export function initialState(spec: RunSpec, at: number): RunState {
  return {
    spec,
    startedAt: at,
    updatedAt: at,
    length: 1,
    clockMs: 0,
    spentMs: 0,
    children: new Map(),
    unsettled: new Set(),
    byScriptKey: new Map(),
    launches: new Map(),
    handoffs: new Map(),
    decidedCalls: new Map(),
    replies: new Map(),
    stateChanges: new Map(),
    commands: new Map(),
    received: [],
    log: [],
    rewoundLines: 0,
    replays: 0,
    notices: [],
    isStale: false,
    userLimits: spec.userLimits ?? {},
    leadLimits: spec.leadLimits ?? {},
    outages: new Map(),
    waitsCountFrom: at,
    environmentNames: spec.environmentNames,
    branch: spec.branch,
    acceptedRequests: new Set(),
  };
}

/** Applies one entry in place, live and in recovery alike. Returns the children that it changed. */
export function reduceRun(run: RunState, { at, entry }: Recorded): Child[] {
  // Time in which nothing ran, and time spent waiting for the user, do not count against a deadline.
  const passedMs = Math.max(0, at - run.updatedAt - (entry.type === "run.recovered" ? entry.idleMs : 0));
  run.clockMs += passedMs;
  if (!isWaiting(run)) run.spentMs += passedMs;
  run.updatedAt = at;
  run.length++;

  const changed = "key" in entry ? [reduceChild(run, entry, at)] : reduceRunEntry(run, entry, at);
  for (const child of changed) {
    const { prompt, phase } = child;
    prompt.spentMs += run.clockMs - (prompt.runningSince ?? run.clockMs);
    prompt.runningSince = phase.state === "running" ? run.clockMs : undefined;

    noteInterval(child, at);
    child.version++;
    if (phase.state === "settled") run.unsettled.delete(child);
    else run.unsettled.add(child);
  }
  return changed;
}

/** Throws if `reduceRun` would reject one of the records. Works on copies, so the run does not change. */
export function checkRecords(run: RunState, records: Recorded[]): void {
  const copies = new Map<string, Child>();

  for (const { at, entry } of records) {
    if (entry.type === "run.started") throw new Error("A run starts only once.");
    if (entry.type === "script.launched") {
      const draft = { ...run, children: copies, byScriptKey: new Map(), handoffs: new Map() };
      for (const plan of entry.children) addChild(draft, plan, at);
    }
    if (!("key" in entry)) continue;

    const child = run.children.get(entry.key);
    if (child && !copies.has(entry.key)) copies.set(entry.key, copyOf(child));
    reduceChild({ ...run, children: copies }, entry, at);
  }
}

/** Copies a child. Plans and outcomes never change, and may be large, so the copy shares them. */
function copyOf({ plan, phase, prompt, success, outcomes, ...rest }: Child): Child {
  return { ...structuredClone(rest), plan, phase, success, outcomes, prompt: { ...prompt } };
}

function reduceRunEntry(run: RunState, entry: Exclude<Entry, ChildEntry>, at: number): Child[] {
  switch (entry.type) {
    case "run.started":
      throw new Error("A run starts only once.");
    case "run.noted":
      run.notices.push(entry.notice);
      return [];
    case "run.recovered":
      run.isStale ||= entry.isStale;
      run.waitsCountFrom = at;
      for (const outage of run.outages.values()) outage.since += entry.idleMs;
      return [];
    case "run.released":
      run.isStale = false;
      return [...run.unsettled];
    case "run.paused":
      run.pauseRequest = entry.pause;
      return [...run.unsettled];
    case "run.unpaused":
      endPause(run, at);
      return [...run.unsettled];
    case "run.limited":
      run.userLimits = entry.userLimits;
      run.leadLimits = entry.leadLimits;
      return [...run.unsettled];
    case "run.environmentNamed":
      run.environmentNames = entry.names;
      return [];
    case "run.branchSeen":
      run.branch = entry.branch;
      return [];
    case "request.accepted":
      run.acceptedRequests.add(entry.id);
      return [];
    case "provider.refused":
      run.outages.set(entry.outage.model, { ...entry.outage });
      return [];
    case "provider.recovered":
      run.outages.delete(entry.model);
      return [];
    case "run.ending":
      run.ending = entry.ending;
      for (const child of run.unsettled) notePauseAtStop(run, child);
      endPause(run, at);
      for (const child of run.unsettled)
        if (!child.isReceived || endsAllWork(entry.ending))
          child.stop ??= { reason: stopReasonOf(entry.ending) };
      return [...run.children.values()];
    case "run.ended":
      run.ended = { at, receiptPath: entry.receiptPath };
      return [];
    case "script.launched": {
      const adopted = (entry.adopted ?? []).map((key) => run.children.get(key) as Child);
      for (const child of adopted) {
        child.supersededAt = undefined;
        child.launchedAfter = launchedAfter(run, child.plan, run.received.length);
      }

      const children = [...adopted, ...entry.children.map((plan) => addChild(run, plan, at))];
      run.decidedCalls.set(entry.call, entry.signature);
      run.launches.set(entry.call, children);
      return children;
    }
    case "script.rewound":
      rewind(run, entry, at);
      return [...run.children.values()];
    case "script.answered": {
      const { call, signature, reply, sets, lane } = entry;
      run.decidedCalls.set(call, signature);
      run.replies.set(call, { reply, order: run.length, sets, lane });
      if (sets)
        run.stateChanges.set(sets.name, {
          from: sets.found,
          ...run.stateChanges.get(sets.name),
          to: sets.value,
        });
      return [];
    }
    case "script.received": {
      const { outcome } = entry;
      const child = outcome.type === "result" && run.byScriptKey.get(outcome.result.key);
      if (child) child.isReceived = true;
      run.received.push({ at, outcome });
      return [];
    }
    case "script.logged":
      run.log.push(...entry.lines);
      return [];
    case "command.lost": {
      const { name, child, message } = entry;
      run.commands.set(name, { reruns: run.commands.get(name)?.reruns ?? 0, child, message });
      return [];
    }
    case "command.released":
      run.commands.set(entry.name, { reruns: (run.commands.get(entry.name)?.reruns ?? 0) + 1 });
      return [];
  }
}

/** Ends the pause. The time for which the run was paused or had ended does not count as waiting for a provider. */
function endPause(run: RunState, at: number): void {
  for (const outage of run.outages.values()) outage.since = at;
  run.pauseRequest = undefined;
  run.waitsCountFrom = at;
}

/** Replaces the script's history. A child whose launch is not in the new one is superseded. */
function rewind(run: RunState, { received, calls, logged, restores }: Rewind, at: number): void {
  const { launches, replies } = run;
  const renumbered = new Map(calls.map(({ from, to }) => [from, to]));

  let latest = 0;
  run.received = received.map((place) => {
    const { at: receivedAt, outcome } = run.received[place] as RunState["received"][number];
    // The script's clock never runs backwards, even if the order of outcomes has changed.
    latest = Math.max(latest, receivedAt);
    const call = outcome.type === "reply" && { call: renumbered.get(outcome.call) as number };
    return { at: latest, outcome: { ...outcome, ...call } };
  });

  const receivedKeys = new Set(
    run.received.map(({ outcome }) => outcome.type === "result" && outcome.result.key),
  );
  const kept = new Set(calls.flatMap(({ from }) => launches.get(from) ?? []));
  for (const child of run.children.values()) {
    child.isReceived = kept.has(child) && receivedKeys.has(scriptKeyOf(child));
    if (!kept.has(child)) child.supersededAt ??= at;
  }

  const decidedCalls = new Map(calls.map(({ from, to }) => [to, run.decidedCalls.get(from)]));
  Object.assign(run, { launches: new Map(), replies: new Map(), decidedCalls });
  for (const { from, to, after } of calls) {
    const [children, reply] = [launches.get(from), replies.get(from)];
    if (reply) run.replies.set(to, reply);
    if (children) run.launches.set(to, children);
    for (const child of children ?? []) child.launchedAfter = launchedAfter(run, child.plan, after);
  }
  const stillSet = new Set([...run.replies.values()].map(({ sets }) => sets?.name));
  for (const { name, value = null } of restores) {
    if (stillSet.has(name)) run.stateChanges.set(name, { ...run.stateChanges.get(name), to: value });
    else run.stateChanges.delete(name);
  }

  // A run that ran out of time gets that time again, or it would end at once.
  if (isTimeout(run.ending)) run.spentMs = 0;
  if (run.ending) endPause(run, at);
  run.rewoundLines = run.log.length - logged;
  run.replays++;
  run.ending = undefined;
  run.ended = undefined;
}

function stopReasonOf(ending: RunEnding): string {
  if (ending.state === "stopped") return "Stopped with its run.";
  if (isTimeout(ending)) return "Stopped: time ran out.";
  if (endsAllWork(ending)) return "Stopped: the run is unattended, and it needed the user.";
  return "Stopped: the script ended while this child was still running.";
}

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
function noteInterval(child: Child, at: number): void {
  const kind = kindOf(child);
  const current = child.intervals.find(({ to }) => to === undefined);
  if (current?.kind === kind) return;

  const past = child.intervals.map((interval) => (interval === current ? { ...interval, to: at } : interval));
  child.intervals = [...past, ...(kind ? [{ kind, from: at }] : [])].slice(-maxIntervals);
}
