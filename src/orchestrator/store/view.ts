import type { HandoffView } from "../../protocol/handoffs.ts";
import {
  type ChildView,
  type RunDetail,
  type RunHeader,
  type RunView,
  sumUsage,
  type Usage,
} from "../../protocol/runs.ts";
import { nameSome } from "../../protocol/wording.ts";
import { logOf } from "../command.ts";
import type { ChildResult } from "./entries.ts";
import type { Run } from "./runs.ts";
import { type Child, isWaiting, openAttempt } from "./state.ts";
import { handoffStatus, uncarriedOf, type Worktree } from "./worktree-state.ts";

// Every picture of a run that leaves the orchestrator is drawn here, from the journal's state.

export function runHeader(run: Run): RunHeader {
  const { spec, ended, children, notices, startedAt } = run.state;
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
    terminalOutcome: problem?.code === "timeout" ? { state: "partial", reason: "timeout" } : undefined,
    usage: sumUsage([...children.values()].map((child) => usageOf(run, child))),
    startedAt,
    endedAt: ended?.at,
    retryOf: spec.retryOf,
    workflowReceiptPath: ended?.receiptPath,
    notices: [...notices, ...troubles],
  };
}

export function usageOf(run: Run, child: Child): Usage {
  return run.activity.get(child)?.usage ?? child.usage;
}

export function childView(run: Run, child: Child): ChildView {
  const { plan, phase } = child;
  const origin = run.origin(plan.key);
  const outcome = phase.state === "settled" ? phase.outcome : undefined;

  return {
    key: plan.key,
    runId: plan.id,
    agent: plan.agent.name,
    label: plan.label,
    state: phase.state === "settled" ? phase.outcome.state : phase.state,
    attempt: child.attempts.length,
    backend: plan.backend,
    pid: openAttempt(child)?.redeemed?.process.pid,
    cwd: plan.cwd,
    sessionFile: origin.run.layout.session(plan),
    model: origin.child.reported.model,
    tool: phase.state === "running" ? run.activity.get(child)?.tool : undefined,
    usage: usageOf(run, child),
    startedAt: child.attempts[0]?.startedAt,
    endedAt: phase.state === "settled" ? phase.at : undefined,
    error: outcome && "error" in outcome ? outcome.error : undefined,
    pause: phase.state === "paused" ? phase.pause : undefined,
    restores: child.restores,
    reusedFrom: plan.reused?.run,
    handoff: handoffView(origin.run, origin.child),
  };
}

export function handoffView(run: Run, child: Child): HandoffView | undefined {
  const { worktree, plan } = child;
  if (!worktree) return undefined;

  const { presence, captures, applications, isExpired, sentBackAt } = worktree;
  const capture = captures.at(-1);
  const partial = applications.filter(({ revision }) => revision === captures.length);

  return {
    state: handoffStatus(child, worktree),
    source: worktree.source,
    ...(presence === "ready" && { worktreePath: worktree.path, branch: worktree.branch }),
    setupLogPath: presence === "bare" ? logOf(run.layout.setup(plan)) : undefined,
    patchPath: isExpired ? undefined : capture?.patchPath,
    baseCommit: worktree.base,
    revision: captures.length,
    changes: capture?.changes,
    appliedFiles: partial.flatMap(({ files }) => files ?? []),
    comments: [...worktree.comments.values()],
    isRevised: sentBackAt !== undefined && sentBackAt !== capture?.tree,
    isKept: worktree.keptBecause !== undefined,
    isExpired,
    notes: isExpired ? [] : notesOn(worktree, run.layout.ignored(plan)),
  };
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
    children: [...children.values()].map((child) => ({
      ...childView(run, child),
      task: child.plan.task,
      output: outputOf(child) ?? child.success?.output,
    })),
    log,
  };
}

function outputOf({ phase }: Child): string | undefined {
  return phase.state === "settled" && phase.outcome.state === "complete" ? phase.outcome.output : undefined;
}

/** What a script receives for a child that has settled. */
export function childResult(run: Run, child: Child): ChildResult {
  if (child.plan.reused) return child.plan.reused.result;

  const { key, agent, runId, state, error, handoff } = childView(run, child);
  const patchPath = handoff?.state === "attention" ? undefined : handoff?.patchPath;

  return {
    key,
    ok: state === "complete",
    agent,
    runId,
    output: outputOf(child) ?? "",
    error,
    artifactPaths: handoff ? [run.layout.manifest, ...(patchPath ? [patchPath] : [])] : [],
    resumability: { state: "resumable" },
    handoff: handoff &&
      child.worktree && { state: handoff.state, patchPath, worktreePath: child.worktree.path },
  };
}
