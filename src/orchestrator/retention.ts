import { readdir, rm, stat, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ifMissing } from "../protocol/errors.ts";
import type { Runtime } from "../protocol/runtime.ts";
import { readSettings, type Scope } from "./agents/settings.ts";
import type { Applies } from "./applies/applies.ts";
import { expireOldHandoffs } from "./handoffs/cleanup.ts";
import { rotateStderrLogs } from "./logs.ts";
import type { Schedules } from "./schedules/schedules.ts";
import type { Services } from "./services.ts";
import { RunLayout } from "./store/layout.ts";
import { litterRecord } from "./store/records.ts";
import type { Runs } from "./store/runs.ts";

// What keeps a store from growing without bound. Nothing here touches what waits for a decision.

export const dayMs = 24 * 60 * 60 * 1000;
const defaultRetentionDays = 30;

interface Keepers {
  services: Services;
  runs: Runs;
  applies: Applies;
  schedules: Schedules;
}

/**
 * The time before which what was decided is no longer kept. A project that is trusted only run by run, with
 * `--approve`, can always lengthen the period. Otherwise one run without that flag would remove what it wants kept.
 */
export async function retentionCutoff({ journal }: Runs, scope: Scope): Promise<number> {
  const scopes = !scope.trusted && journal.hasTrustedRun() ? [scope, { ...scope, trusted: true }] : [scope];
  const settings = await Promise.all(scopes.map(readSettings));
  const days = Math.max(...settings.map(({ retentionDays = defaultRetentionDays }) => retentionDays));
  return Date.now() - days * dayMs;
}

export async function enforceRetention(
  { services, runs, applies, schedules }: Keepers,
  cutoff: number,
): Promise<void> {
  await applies.expire(cutoff);
  const unfinished = await expireOldHandoffs(services, runs, cutoff);
  // Whatever the setting, a result must be there for whoever waits for it.
  await forgetOldRuns(runs, Math.min(cutoff, Date.now() - dayMs), [...schedules.runsInUse(), ...unfinished]);
  await removeUnusedRuntimes(services.runtime);
  rotateStderrLogs(services.project.store);
}

export async function forgetOldRuns(
  { journal, store }: Runs,
  cutoff: number,
  spared: string[],
): Promise<void> {
  journal.forgetRuns(cutoff, spared);

  for (const { id } of journal.records("litter", litterRecord.parse)) {
    await rm(new RunLayout(store, id).folder, { recursive: true, force: true });
    journal.forgetRecord("litter", id);
  }
}

/** Each host does this as it starts, and daily. */
export async function markInUse({ folder }: Runtime): Promise<void> {
  await utimes(folder, new Date(), new Date());
}

/** Each update leaves a copy of our files, which every project shares. Whoever needs one again makes it again. */
async function removeUnusedRuntimes({ folder }: Runtime): Promise<void> {
  for (const name of await readdir(dirname(folder))) {
    const copy = join(dirname(folder), name);
    const usedAt = (await stat(copy).catch(ifMissing))?.mtimeMs ?? Infinity;
    if (copy !== folder && usedAt < Date.now() - defaultRetentionDays * dayMs)
      await rm(copy, { recursive: true, force: true });
  }
}
