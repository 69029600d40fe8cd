import type { HandoffView } from "../../protocol/handoffs.ts";
import type { Json } from "../../protocol/params.ts";
import {
  type ChildDetail,
  type ChildView,
  type RunDetail,
  type RunHeader,
  type RunView,
  sumUsage,
  type TerminalOutcome,
  type Usage,
} from "../../protocol/runs.ts";
import { nameSome, oneLine } from "../../protocol/wording.ts";
import { logOf } from "../command.ts";
import type { ChildOutcome } from "./entries.ts";
import { gateName } from "./layout.ts";
import { type Handoff, type Run, workersIn } from "./runs.ts";
import {
  type Child,
  hasLeftForGate,
  isWaiting,
  lostHostCommands,
  openAttempt,
  type RunState,
} from "./state.ts";
import { captureLeftBy, handoffStatus, uncarriedOf, type Worktree } from "./worktree-state.ts";

// Every picture of a run that leaves the orchestrator is drawn here, from the journal's state.

const shownMessages = 20;

export function runHeader(run: Run): RunHeader {
  const { spec, ended, notices, startedAt } = run.state;
  const ending = ended && run.state.ending;
  const problem = ending?.state === "failed" ? ending.problem : undefined;
  const troubles = [...new Set(run.troubles.values())];

  return {
    id: run.id,
    name: spec.name,
    scriptPath: spec.scriptPath,
    state: ending?.state ?? (troubles.length > 0 || isWaiting(run.state) ? "paused" : "running"),
    error: problem?.message,
    errorCode: problem?.code,
    terminalOutcome: ended && terminalOutcomeOf(run.state),
    missionId: spec.mission?.id,
    lead: spec.lead,
    parent: spec.parent,
    usage: totalUsage(run),
    startedAt,
    endedAt: ended?.at,
    retryOf: spec.retryOf,
    scheduleId: spec.scheduleId,
    workflowReceiptPath: ended?.receiptPath,
    folder: run.layout.folder,
    notices: [...notices, ...lostHostCommands(run.state).map(({ message }) => message), ...troubles],
  };
}

/** A spent budget makes a run partial whatever its script made of that. */
export function terminalOutcomeOf({ ending, children }: RunState): TerminalOutcome | undefined {
  if (ending?.state === "failed" && ending.problem.code === "timeout")
    return { state: "partial", reason: "timeout" };
  return [...children.values()]
    .map(partialOutcomeOf)
    .find((outcome) => outcome?.reason === "budget_exhausted");
}

function partialOutcomeOf(child: Child): TerminalOutcome | undefined {
  const outcome = outcomeOf(child);
  const reason = outcome?.state === "complete" ? undefined : outcome?.cutShortBy;
  return reason && { state: "partial", reason };
}

function outcomeOf({ phase }: Child): ChildOutcome | undefined {
  return phase.state === "settled" ? phase.outcome : undefined;
}

export function totalUsage(run: Run): Usage {
  return sumUsage(
    run.family().flatMap((each) => [...each.state.children.values()].map((child) => usageOf(each, child))),
  );
}

export function usageOf(run: Run, child: Child): Usage {
  return run.activity.get(child)?.usage ?? child.usage;
}

export function childView(run: Run, child: Child): ChildView {
  const { plan, phase } = child;
  const origin = run.origin(plan.key);
  const outcome = outcomeOf(child);
  const handoff = run.handoffOf(child);

  return {
    key: plan.key,
    runId: plan.id,
    agent: plan.agent.name,
    label: plan.label,
    stageOf: plan.stage?.lane,
    lane: plan.lane,
    state: phase.state === "settled" ? phase.outcome.state : phase.state,
    attempt: child.attempts.length,
    backend: (openAttempt(child) ?? child).backend,
    pid: hasLeftForGate(child) ? undefined : openAttempt(child)?.redeemed?.process.pid,
    cwd: plan.cwd,
    sessionFile: origin.run.layout.session(plan),
    model: origin.child.reported.model,
    tool: phase.state === "running" ? run.activity.get(child)?.tool : undefined,
    usage: usageOf(run, child),
    startedAt: child.attempts[0]?.startedAt,
    endedAt: phase.state === "settled" ? phase.at : undefined,
    error: outcome && "error" in outcome ? outcome.error : undefined,
    terminalOutcome: partialOutcomeOf(child),
    verdict: verdictOf(outcome),
    outputReference: outcome?.outputPath,
    gate: gateView(origin.run, origin.child),
    pause: phase.state === "paused" ? phase.pause : undefined,
    messages: [...child.messages.values()].filter(
      ({ isOpen }, index) => isOpen || index >= child.messages.size - shownMessages,
    ),
    needsAttention: (phase.state === "running" && run.activity.get(child)?.needsAttention) || undefined,
    spells: child.spells,
    restores: child.restores,
    reusedFrom: plan.reused?.run,
    handoff:
      handoff && run.state.handoffs.get(handoff.worktree.path) === child ? handoffView(handoff) : undefined,
  };
}

function gateView(run: Run, child: Child): ChildView["gate"] {
  const { plan, brief, phase } = child;
  if (!plan.gate || !brief.gated) return undefined;

  const name = gateName(plan, brief.number);
  const states = {
    pending: "running",
    running: "running",
    paused: "unknown",
    complete: "passed",
    failed: "failed",
    stopped: "unknown",
  } as const;
  return {
    command: plan.gate.command,
    state: states[phase.state === "settled" ? phase.outcome.state : phase.state],
    logPath: logOf(run.layout.command(name, run.state.commands.get(name)?.reruns)),
  };
}

export function handoffView({ run, child, worktree }: Handoff): HandoffView {
  const { plan } = child;
  const { presence, captures, applications, isExpired, sentBackAt } = worktree;
  const capture = captures.at(-1);
  const partial = applications.filter(({ revision }) => revision === captures.length);

  return {
    state: handoffStatus(child, worktree),
    run: run.id,
    lane: worktree.lane,
    source: worktree.source,
    ...(presence === "ready" && { worktreePath: worktree.path, branch: worktree.branch }),
    setupLogPath: presence === "bare" ? logOf(run.layout.setup(plan)) : undefined,
    patchPath: isExpired ? undefined : capture?.patchPath,
    baseCommit: worktree.base,
    revision: captures.length,
    changes: capture?.changes,
    objection: objectionTo({ run, child, worktree }),
    appliedFiles: partial.flatMap(({ files }) => files ?? []),
    comments: [...worktree.comments.values()],
    isRevised: sentBackAt !== undefined && sentBackAt !== capture?.tree,
    isKept: worktree.keptBecause !== undefined,
    isExpired,
    notes: isExpired ? [] : notesOn(worktree, run.layout.ignored(plan)),
  };
}

/** Goes by whoever ended last on the files as they are, so that a revision or a rewind overtakes an old review. */
export function objectionTo(handoff: Handoff): string | undefined {
  const { worktree } = handoff;
  const all = workersIn(handoff).map(({ child }) => child);
  const isCurrent = (child: Child): boolean =>
    child.phase.state !== "settled" ||
    captureLeftBy(child, worktree)?.tree === worktree.captures.at(-1)?.tree;
  const workers = all.some(isCurrent) ? all.filter(isCurrent) : all;

  const endOf = ({ phase }: Child): number =>
    phase.state === "settled" ? phase.at : Number.MAX_SAFE_INTEGER;
  const last = workers.toSorted((a, b) => endOf(a) - endOf(b)).at(-1) as Child;

  const outcome = outcomeOf(last);
  if (outcome?.state === "failed" && last.brief.gated) return "gate failed";
  return verdictOf(outcome) === "blocked" ? `blocked by ${last.plan.key}` : undefined;
}

function verdictOf(outcome: ChildOutcome | undefined): string | undefined {
  const { verdict } = (structuredOutputOf(outcome) ?? {}) as { verdict?: Json };
  return typeof verdict === "string" ? oneLine(verdict, 40) : undefined;
}

function notesOn(
  { captures, captureFailure, keptBecause, salvaged }: Worktree,
  salvageFolder: string,
): string[] {
  const capture = captures.at(-1);
  const about = (names: string[] = [], note: (names: string) => string): string | undefined =>
    names.length > 0 ? note(nameSome(names, 5)) : undefined;

  return [
    captureFailure,
    about(
      capture && uncarriedOf(capture),
      (names) =>
        `The patch cannot carry the work in ${names} (a submodule or nested repository). Take it from the worktree.`,
    ),
    about(capture?.leftOut, (names) => `Your own ignore rules keep ${names} out of the patch.`),
    about(capture?.marked, (names) => `There are still conflict markers in ${names}.`),
    keptBecause && `The worktree was kept: ${keptBecause}.`,
    salvaged && `Ignored files that the child made (${salvaged}) were moved to ${salvageFolder}`,
  ].filter((note) => typeof note === "string");
}

export function runView(run: Run): RunView {
  return {
    ...runHeader(run),
    children: [...run.state.children.values()].map((child) => childView(run, child)),
  };
}

export function runDetail(run: Run): RunDetail {
  const { ended, ending, children, log } = run.state;

  return {
    ...runHeader(run),
    result: ended && ending?.state === "complete" ? ending.result : null,
    children: [...children.values()].map((child) => childDetail(run, child)),
    log,
    nested: run.family().slice(1).map(runView),
  };
}

export function childDetail(run: Run, child: Child): ChildDetail {
  return {
    ...childView(run, child),
    task: child.plan.task,
    output: outcomeOf(child)?.output ?? child.success?.output,
    structuredOutput: structuredOutputOf(outcomeOf(child)),
  };
}

function structuredOutputOf(outcome: ChildOutcome | undefined): Json | undefined {
  return outcome?.state === "complete" ? outcome.structuredOutput : undefined;
}
