import { hasConversation, scriptKeyOf } from "../domain/state.ts";
import { captureLeftBy, handoffStatus } from "../domain/worktree-state.ts";
import type { ChildOutcome } from "../storage/schemas/entries.ts";
import type { ChildResult } from "../storage/schemas/plans.ts";
import type { RunChild } from "./run.ts";

/** Returns what a script receives for a child that settled with this outcome and left its worktree at this revision. */
export function childResult(runChild: RunChild, outcome: ChildOutcome, revision: number): ChildResult {
  const { run, child } = runChild;
  const { plan } = child;
  if (plan.reused) return plan.reused.result;

  const handoff = handoffResult(runChild, revision);
  const { outputPath } = outcome;
  const paths = [handoff && run.layout.manifest, handoff?.patchPath, outputPath];
  const common = {
    key: scriptKeyOf(child),
    ok: outcome.state === "complete",
    agent: plan.agent.name,
    runId: plan.id,
    output: outcome.output ?? "",
    outputReference: outputPath,
    lane: plan.lane,
    artifactPaths: paths.filter((path) => path !== undefined),
    resumability: hasConversation(child)
      ? { state: "resumable" }
      : { state: "not-resumable", reason: "It never started." },
    handoff,
  };

  if (outcome.state === "complete") {
    const isPointer = outputPath && plan.output?.mode === "file-only";
    const pointer = isPointer && {
      output: `Output saved to: ${outputPath}. Read that file for the whole text.`,
    };
    return { ...common, ...pointer, structuredOutput: outcome.structuredOutput };
  }

  const { error, state, partialReason } = outcome;
  return {
    ...common,
    error,
    stopped: state === "stopped" || undefined,
    terminalOutcome: partialReason && { state: "partial", reason: partialReason },
  };
}

function handoffResult({ run, child }: RunChild, revision: number): ChildResult["handoff"] {
  const handoff = run.handoffOf(child);
  if (!handoff) return undefined;

  // The user's later edits count as the child's work. The later work of other children does not.
  const { captures, leases, path } = handoff.worktree;
  const capture = leases.size > 0 ? captureLeftBy({ revision }, handoff.worktree) : captures.at(-1);
  // A retry that reuses a superseded handoff brings it back.
  const status = handoffStatus(handoff.child, handoff.worktree);
  const state = status === "superseded" ? "ready" : status;
  return { state, patchPath: state === "attention" ? undefined : capture?.patchPath, worktreePath: path };
}
