import { rm } from "node:fs/promises";
import { readSettings, type Scope } from "../../config/settings.ts";
import { removeUnusedRuntimes } from "../../platform/runtime.ts";
import type { Applies } from "../applies/applies.ts";
import { expireOldHandoffs } from "../handoffs/cleanup.ts";
import type { Schedules } from "../schedules/schedules.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { RunLayout } from "../storage/layout.ts";
import { rotateStderrLogs } from "../storage/logs.ts";
import { pendingDeletionRecord } from "../storage/schemas/records.ts";

// Retention keeps a store from growing without limit. It never removes anything that waits for the user's decision.

export const dayMs = 24 * 60 * 60 * 1000;
const defaultRetentionDays = 30;

interface RetentionParts {
  services: Services;
  runs: Runs;
  applies: Applies;
  schedules: Schedules;
}

/**
 * Returns the time before which finished work is no longer kept. A project that is trusted only per run, with
 * `--approve`, can always lengthen the period. Otherwise one run without that flag would remove its older runs.
 */
export async function retentionCutoff(runs: Runs, scope: Scope): Promise<number> {
  const scopes =
    !scope.trusted && runs.journal.hasTrustedRun() ? [scope, { ...scope, trusted: true }] : [scope];
  const settings = await Promise.all(scopes.map(readSettings));
  const days = Math.max(...settings.map(({ retentionDays = defaultRetentionDays }) => retentionDays));
  return runs.now() - days * dayMs;
}

export async function enforceRetention(
  { services, runs, applies, schedules }: RetentionParts,
  cutoff: number,
): Promise<void> {
  await applies.expire(cutoff);
  const unfinished = await expireOldHandoffs(services, runs, cutoff);
  // A run stays for at least a day, so that a client which waits for the run can still read its result.
  await forgetOldRuns(runs, Math.min(cutoff, runs.now() - dayMs), [...schedules.runsInUse(), ...unfinished]);
  await removeUnusedRuntimes(services.runtime, runs.now() - defaultRetentionDays * dayMs);
  rotateStderrLogs(services.project.store);
}

export async function forgetOldRuns(
  { journal, store }: Runs,
  cutoff: number,
  spared: string[],
): Promise<void> {
  journal.forgetRuns(cutoff, spared);

  for (const { id } of journal.records("pending deletion", pendingDeletionRecord.parse)) {
    await rm(new RunLayout(store, id).folder, { recursive: true, force: true });
    journal.forgetRecord("pending deletion", id);
  }
}
