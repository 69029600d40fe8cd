import type { HandoffView } from "../../api/handoffs.ts";
import type {
  ChildDetail,
  ChildView,
  RunDetail,
  RunHeader,
  RunView,
  TerminalOutcome,
} from "../../api/runs.ts";
import { nameSome, oneLine } from "../../base/text.ts";
import {
  type Child,
  currentAttempt,
  currentChildren,
  hasLeftForGate,
  isPaused,
  lostHostCommands,
  outcomeOf,
  type RunState,
  verdictOf,
  waitsForProvider,
} from "../domain/state.ts";
import { contentsIn } from "../domain/worktree-phase.ts";
import {
  currentBase,
  handoffStatus,
  isDetached,
  uncarriedOf,
  type Worktree,
} from "../domain/worktree-state.ts";
import { gateName, logOf } from "../storage/layout.ts";
import { judgmentOf } from "./handoff-marks.ts";
import { requestedPause } from "./holds.ts";
import type { Handoff, Run, RunChild } from "./run.ts";
import { boundsOf, reachedSpendingLimit, totalUsage, usageOf } from "./spending.ts";

// Builds every snapshot of a run that leaves the orchestrator, from the journal's state.

const shownMessages = 20;

export function runHeader(run: Run): RunHeader {
  const { spec, ended, notices, startedAt } = run.state;
  const ending = ended && run.state.ending;
  const problem = ending?.state === "failed" ? ending.problem : undefined;
  const blockingErrors = [...new Set(run.blockingErrors.values())];
  const bounds = boundsOf(run.state.userLimits, run.state.leadLimits).toSorted((a, b) => a.amount - b.amount);
  const lowest = (wanted: string): number | undefined => bounds.find(({ kind }) => kind === wanted)?.amount;

  return {
    id: run.id,
    name: spec.name,
    scriptPath: spec.scriptPath,
    state: ending?.state ?? (blockingErrors.length > 0 || isPaused(run.state) ? "paused" : "running"),
    error: problem?.message,
    errorCode: problem?.code,
    terminalOutcome: ended && terminalOutcomeOf(run.state),
    missionId: spec.mission?.id,
    lead: spec.lead,
    parent: spec.parent,
    usage: totalUsage(run),
    maxCostUsd: lowest("costUsd"),
    maxTokens: lowest("tokens"),
    reachedLimit: reachedSpendingLimit(run),
    isUnattended: spec.isUnattended,
    replays: run.state.replays,
    startedAt,
    endedAt: ended?.at,
    retryOf: spec.retryOf,
    scheduleId: spec.scheduleId,
    workflowReceiptPath: ended?.receiptPath,
    folder: run.layout.folder,
    notices: [
      ...notices,
      ...missedMessageNotices(run),
      ...lostHostCommands(run.state).map(({ message }) => message),
      ...blockingErrors,
    ],
  };
}

/** Returns why a run is partial, if it is. A spent budget makes a run partial, whatever its script returned. */
export function terminalOutcomeOf(state: RunState): TerminalOutcome | undefined {
  if (state.ending?.state === "failed" && state.ending.problem.code === "timeout")
    return { state: "partial", reason: "timeout" };
  return currentChildren(state)
    .map(partialOutcomeOf)
    .find((outcome) => outcome?.reason === "budget_exhausted");
}

function partialOutcomeOf(child: Child): TerminalOutcome | undefined {
  const outcome = outcomeOf(child);
  const reason = outcome?.state === "complete" ? undefined : outcome?.partialReason;
  return reason && { state: "partial", reason };
}

export function childView(run: Run, child: Child): ChildView {
  const { plan } = child;
  const origin = run.origin(plan.key);
  const handoff = run.handoffOf(child);
  const ownHandoff =
    handoff && run.state.handoffs.get(handoff.worktree.path) === child ? handoffView(handoff) : undefined;
  const isSuperseded = child.supersededAt !== undefined || undefined;

  if (shownChild(run, child) !== child) {
    const followedUp = childView(origin.run, origin.child);
    return { ...followedUp, handoff: ownHandoff, isSuperseded, reusedFrom: plan.reused?.run };
  }

  const { phase } = child;
  const outcome = outcomeOf(child);
  const verdict = verdictOf(outcome);
  const isWaiting = waitsForProvider(child);

  return {
    key: plan.key,
    runId: plan.id,
    agent: plan.agent.name,
    label: plan.label,
    stageOf: plan.stage?.lane,
    lane: plan.lane,
    state: statusOf(child),
    attempt: child.attempts.length,
    backend: (currentAttempt(child) ?? child).backend,
    pid: hasLeftForGate(child) ? undefined : currentAttempt(child)?.redeemed?.process.pid,
    cwd: plan.cwd,
    sessionFile: origin.run.layout.session(plan),
    model: origin.child.reported.model,
    tool: phase.state === "running" ? run.activity.get(child)?.tool : undefined,
    usage: usageOf(run, child),
    startedAt: child.attempts[0]?.startedAt,
    endedAt: phase.state === "settled" ? phase.at : undefined,
    error: outcome && "error" in outcome ? outcome.error : undefined,
    terminalOutcome: partialOutcomeOf(child),
    verdict: verdict && oneLine(verdict, 40),
    outputReference: outcome?.outputPath,
    gate: gateView(origin.run, origin.child),
    pause: phase.state === "paused" && !isWaiting ? phase.pause : undefined,
    waiting: isWaiting ? providerWaitOf(run, child) : undefined,
    isPausing:
      (phase.state === "running" && !child.prompt.gated && requestedPause({ run, child }) !== undefined) ||
      undefined,
    isStopReceived: (outcome?.state === "stopped" && child.isReceived && !child.success) || undefined,
    isSuperseded,
    continuedFrom: plan.takesOver && plan.continues?.run,
    messages: [...child.messages.values()].filter(
      ({ isOpen }, index) => isOpen || index >= child.messages.size - shownMessages,
    ),
    needsAttention: (phase.state === "running" && run.activity.get(child)?.needsAttention) || undefined,
    intervals: child.intervals,
    restores: child.restores,
    reusedFrom: plan.reused?.run,
    handoff: ownHandoff,
  };
}

/** Returns the child to show. A reused child that has been resumed since is shown as it is in its original run. */
function shownChild(run: Run, child: Child): Child {
  const { reused, key } = child.plan;
  const origin = reused && run.origin(key).child;
  const isFollowedUp = origin && origin.prompt.givenAt > child.prompt.givenAt;
  return isFollowedUp ? origin : child;
}

/** Returns the state to show. A wait for a provider needs no action from anybody, so it is not shown as a pause. */
function statusOf(child: Child): ChildView["state"] {
  const { phase, attempts } = child;
  if (waitsForProvider(child)) return attempts.length > 0 ? "running" : "pending";
  return phase.state === "settled" ? phase.outcome.state : phase.state;
}

/** Returns the child's wait for a provider, or else the wait of a child in one of its nested runs. */
function providerWaitOf(run: Run, child: Child): ChildView["waiting"] {
  const nested = run
    .nested([child])
    .flatMap((each) =>
      [...each.state.unsettled].filter(waitsForProvider).map((inner) => providerWaitOf(each, inner)),
    );
  return run.activity.get(child)?.waiting ?? nested.find(Boolean);
}

function gateView(run: Run, child: Child): ChildView["gate"] {
  const { plan, prompt, phase } = child;
  if (!plan.gate || !prompt.gated) return undefined;

  const name = gateName(plan, prompt.number);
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
  const { phase, captures, applications, isExpired, sentBackAt } = worktree;
  const capture = captures.at(-1);
  const partial = applications.filter(({ revision }) => revision === captures.length);

  return {
    state: handoffStatus(child, worktree),
    run: run.id,
    lane: worktree.lane,
    source: worktree.source,
    ...(contentsIn(phase) && {
      worktreePath: worktree.path,
      branch: isDetached(worktree) ? undefined : worktree.branch,
    }),
    setupLogPath: phase.state === "settingUp" ? logOf(run.layout.setup(plan)) : undefined,
    patchPath: isExpired || capture?.doubt ? undefined : capture?.patchPath,
    baseCommit: currentBase(worktree),
    revision: captures.length,
    changes: capture?.doubt ? undefined : capture?.changes,
    ...judgmentOf({ run, child, worktree }),
    appliedFiles: partial.flatMap(({ files }) => files ?? []),
    comments: [...worktree.comments.values()],
    isRevised: sentBackAt !== undefined && sentBackAt !== capture?.tree,
    isKept: worktree.keptBecause !== undefined,
    isExpired,
    notes: isExpired ? [] : notesOn(worktree, run.layout.ignored(plan)),
  };
}

function notesOn(
  { captures, captureFailure, keptBecause, salvaged, base, phase }: Worktree,
  salvageFolder: string,
): string[] {
  const capture = captures.at(-1);
  const lastWithChanges = captures.findLastIndex(({ changes, doubt }) => changes.files > 0 && !doubt) + 1;
  const about = (names: string[] = [], note: (names: string) => string): string | undefined =>
    names.length > 0 ? note(nameSome(names, 5)) : undefined;

  return [
    captureFailure,
    capture?.doubt,
    capture?.doubt &&
      phase.state === "absent" &&
      `That worktree has since been removed. Resuming the child creates it again, and the commit ${capture.commit} keeps its files and history.`,
    phase.state === "moving" &&
      "Its merge with the checkout is unfinished. Until its child has been resumed, the patch is the one from before, and edits in the worktree are not captured.",
    capture &&
      !capture.doubt &&
      capture.base !== base &&
      "Its child brought in other commits, as by a rebase or a merge. The patch leaves their changes out.",
    capture?.changes.files === 0 &&
      lastWithChanges > 0 &&
      `Its child has taken all of its changes back. They are still in revision ${lastWithChanges}.`,
    capture?.stash &&
      !capture.doubt &&
      `Its child left a stash that the patch does not hold. To see it: git show ${capture.stash}`,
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
    result: (ended && ending?.state !== "stopped" ? ending?.result : null) ?? null,
    children: [...children.values()].map((child) => childDetail(run, child)),
    log,
    nested: run.family().slice(1).map(runView),
  };
}

export function childDetail(run: Run, child: Child): ChildDetail {
  const shown = shownChild(run, child);
  const outcome = outcomeOf(shown);
  return {
    ...childView(run, child),
    task: child.plan.task,
    output: outcome?.output ?? shown.success?.output,
    structuredOutput: outcome?.state === "complete" ? outcome.structuredOutput : undefined,
  };
}

/** Returns the missed steers, except those from the script, which sends them again. */
export function unreadSteers({ run, child }: RunChild): string[] {
  return [...child.steers.values()]
    .filter(({ id, state, isDropped }) => state === "missed" && !isDropped && !id.startsWith(`${run.id}.`))
    .map(({ message }) => message);
}

/** A child that was stopped gets these messages when it is resumed. One that has finished never does. */
function missedMessageNotices(run: Run): string[] {
  return [...run.state.children.values()]
    .filter((child) => outcomeOf(child)?.state === "complete")
    .flatMap((child) =>
      unreadSteers({ run, child }).map(
        (text) =>
          `"${child.plan.key}" finished before it read the message "${oneLine(text, 2000)}". To send it again, resume the child with it.`,
      ),
    );
}
