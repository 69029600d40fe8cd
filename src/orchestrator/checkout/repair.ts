import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { ifMissing, messageOf } from "../../protocol/errors.ts";
import { isWithin, type Project, realPathOf, shortHash, sourceMarker } from "../../protocol/project.ts";
import { entriesIn } from "../../protocol/session-file.ts";
import { writeHostLog } from "../logs.ts";
import { trainOf } from "../store/apply-state.ts";
import { exportManifest, exportStatus } from "../store/exports.ts";
import type { Placed, Runs } from "../store/runs.ts";
import { gitDirectoryOf, type Place } from "../worktrees/repository.ts";

/**
 * Brings the files outside the journal in line with its paths, after the checkout has moved from `oldRoot`. No child
 * may be running. Each repair can be made again, and one that fails costs only its own worktree or session.
 */
export async function repairAfterMove(project: Project, runs: Runs, oldRoot: string): Promise<void> {
  const { journal } = runs;
  const logFailure = (error: unknown): void =>
    writeHostLog(project.store, `A repair after the checkout moved has failed: ${messageOf(error)}`);

  for (const train of journal.appliesIn(["checking", "paused", "cancelling"]).map(trainOf))
    if (train) await relinkWorktree(project, train).catch(logFailure);

  for (const id of journal.recentIds(-1)) {
    const run = runs.readable(id);
    if (!run) continue;

    for (const child of run.state.children.values()) {
      if (child.worktree) await relinkWorktree(project, child.worktree).catch(logFailure);
      await repairSession(run.layout.session(child.plan), child.plan.cwd).catch(logFailure);
      tellOfMove({ run, child }, project.root, oldRoot);
    }
    await Promise.all([exportStatus(run), exportManifest(run)]).catch(logFailure);
  }
}

/** Does what `git worktree repair` does, which itself would also rewrite the user's own worktrees. */
async function relinkWorktree({ root }: Project, place: Place): Promise<void> {
  const [gitDirectory, link] = [gitDirectoryOf(place), join(place.path, ".git")];
  if (!existsSync(gitDirectory) || !existsSync(link)) return;

  await writeFileAtomic(link, `gitdir: ${gitDirectory}\n`);
  await writeFileAtomic(join(gitDirectory, "gitdir"), `${link}\n`);
  await writeFileAtomic(join(gitDirectory, sourceMarker), root);
}

/**
 * pi works in the folder that a session's header names, and in the folder that it is started in if the header names
 * none. We drop the old folder and keep the header's length, because the journal holds byte offsets into the file.
 */
async function repairSession(file: string, cwd: string): Promise<void> {
  const handle = await open(file, "r+").catch(ifMissing);
  if (!handle) return;

  try {
    for await (const { entry, end } of entriesIn(file)) {
      const { cwd: named, ...header } = entry as typeof entry & { cwd?: string };
      if (entry.type !== "session" || named === undefined || named === realPathOf(cwd)) return;

      const line = Buffer.alloc(end, " ");
      line.write(JSON.stringify(header));
      await handle.write(line, 0, end, 0);
      return await handle.sync();
    }
  } finally {
    await handle.close();
  }
}

/** Its conversation is full of the old paths, where another checkout may be by now. */
function tellOfMove({ run, child }: Placed, root: string, oldRoot: string): void {
  const { key, cwd, worktree, guestOf } = child.plan;
  const id = `moved-${shortHash(`${oldRoot}\0${root}\0${child.attempts.length}`)}`;
  const isUnderWay = child.attempts.length > 0 && child.phase.state !== "settled" && !child.brief.gated;
  if (!isUnderWay || worktree || guestOf || !isWithin(root, cwd) || root === oldRoot || child.steers.has(id))
    return;

  const message = `The project's folder has moved from ${oldRoot} to ${root}. Use only the new path from now on.`;
  // It has the time of the run's last entry, or the time in which the run lay still would count against its deadline.
  const entry = { type: "child.steered", key, id, message, mode: "steer" } as const;
  run.runs.journal.append([{ run: run.id, at: run.state.updatedAt, entry }]);
}
