import * as z from "zod";
import { messageOf } from "../../base/errors.ts";
import { protocolVersion } from "../../base/version.ts";
import { commonDirectoryIn } from "../../platform/store-lookup.ts";
import { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import type { Journal } from "../storage/journal.ts";
import { endOpenAttempts } from "./end-attempts.ts";
import { type Move, movePaths } from "./moved-paths.ts";
import { repairAfterMove } from "./repair.ts";

/** The protocol and the paths that the last host used. This is part of the journal's format. */
const hostRecord = z.object({
  protocol: z.int(),
  root: z.string(),
  commonDirectory: z.string().optional(),
  /** This is set while the journal has the new paths and the files outside it may still have the old ones. */
  movedFrom: z.string().optional(),
});
type HostRecord = z.infer<typeof hostRecord>;

const [kind, id] = ["host record", "last"];

/** Adapts a store to what has changed since its last host: the path of the checkout, or the version of Pi Lanes. */
export async function takeOver(services: Services, journal: Journal): Promise<void> {
  const { root, store } = services.project;
  const readRuns = (): Runs => new Runs(store, journal, services.clock);
  const [last] = journal.records(kind, hostRecord.parse);
  const commonDirectory = commonDirectoryIn(root) ?? last?.commonDirectory;
  const now: HostRecord = { protocol: protocolVersion, root, commonDirectory };
  if (JSON.stringify(last) === JSON.stringify(now)) return;

  const moves = last ? movesBetween(last, now) : [];
  // Children that still have the old paths, or that cannot talk to us, are restarted as after a crash.
  if (moves.length > 0 || last?.protocol !== now.protocol) await endAllAttempts(services, readRuns());

  const movedFrom = last?.movedFrom ?? (moves.length > 0 ? last?.root : undefined);
  if (moves.length > 0) {
    const changes = moves.map(({ from, to }) => `${from} is now ${to}`);
    services.log(`The checkout has moved: ${changes.join(", ")}.`);
    journal.rewrite(
      (record) => movePaths(record, moves),
      () => journal.saveRecord(kind, id, { ...now, movedFrom }),
    );
  }
  if (movedFrom !== undefined) await repairAfterMove(services, readRuns(), movedFrom);
  journal.saveRecord(kind, id, now);
}

/** Lists the git directory first, because it is usually inside the root but may also have moved separately. */
function movesBetween(last: HostRecord, now: HostRecord): Move[] {
  return (["commonDirectory", "root"] as const).flatMap((field) => {
    const [from, to] = [last[field], now[field]];
    return from && to && from !== to ? [{ from, to }] : [];
  });
}

async function endAllAttempts({ executor, log }: Services, runs: Runs): Promise<void> {
  const children = runs.active().flatMap(({ state }) => [...state.children.values()]);
  // If a child cannot be ended, its supervisor finds that the child does not answer, and tells the user.
  await endOpenAttempts(executor, children).catch((error: unknown) => log(messageOf(error)));
}
