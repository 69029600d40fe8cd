import { realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import { type ApplyStep, type ChangedFile, isHiddenHandoff, pathsOf } from "../../api/handoffs.ts";
import type { HostApi } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { suggest } from "../../base/suggestions.ts";
import { nameSome } from "../../base/text.ts";
import { childTitle } from "../../format/runs.ts";
import { allOf } from "../../platform/disk.ts";
import { isWithin } from "../../platform/project.ts";
import { handoffStatus, uncarriedOf } from "../domain/worktree-state.ts";
import { readBranch, resolveBase } from "../git/base.ts";
import { changesBetween } from "../git/changes.ts";
import { Git } from "../git/git.ts";
import {
  checkIsUnedited,
  finishedCapture,
  handoffName,
  handoffsIn,
  useCallerEnvironment,
} from "../handoffs/review.ts";
import { isSuperseded, objectionTo } from "../state/handoff-marks.ts";
import type { Handoff } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { applyFolder } from "../storage/layout.ts";
import type { ApplyRecord } from "../storage/schemas/applies.ts";

export type ApplyRequest = HostApi["apply.start"]["params"];

/** Validates the whole request, and returns a record that names the exact revision of each handoff. */
export async function planApply(services: Services, runs: Runs, request: ApplyRequest): Promise<ApplyRecord> {
  const { id, check, markers, env } = request;
  const chosen = request.handoffs.flatMap(({ run, key, files, revision }) => {
    const all = handoffsIn(runs, run, key === undefined ? [] : [key], ["pending", "ready", "attention"]);
    const found = all.filter((handoff) => key !== undefined || !isSuperseded(handoff));
    if (found.length === 0 && handoffsIn(runs, run, [], ["applied"]).length > 0)
      throw new LanesError("already_applied", `Already applied: no handoff of run ${run} is left to apply.`);
    const unnamedIn = key === undefined ? run : undefined;
    return found.map((handoff) => ({ handoff, files, revision, unnamedIn }));
  });
  const distinct = [...new Map(chosen.map((each) => [each.handoff.worktree, each])).values()];

  const [source, other] = new Set(distinct.map(({ handoff }) => handoff.worktree.source));
  if (!source)
    throw new LanesError(
      "nothing_to_apply",
      'That run has no handoff to apply. Run "pi-lanes handoffs" to list the handoffs that are ready.',
    );
  if (other)
    throw new LanesError(
      "mixed_checkouts",
      `These handoffs come from both ${source} and ${other}. Apply them separately.`,
    );

  for (const { handoff } of distinct) useCallerEnvironment(handoff, env);
  await allOf(distinct.map(({ handoff }) => checkIsUnedited(services, handoff)));
  for (const [run, group] of Map.groupBy(distinct, ({ unnamedIn }) => unnamedIn)) {
    const handoffs = group.map(({ handoff }) => handoff);
    if (run) checkNoneIsRejected(run, handoffs);
  }

  const git = new Git({ cwd: source, env });
  const steps = await Promise.all(distinct.map((each) => planStep(git, each, markers)));
  const record: ApplyRecord = {
    id,
    state: "checking",
    startedAt: services.clock.now(),
    source,
    check,
    markers,
    steps,
    files: [],
    names: [],
    completed: [],
  };
  if (check === undefined) return record;

  const { base, commonDirectory } = await resolveBase(git, { snapshot: true });
  const cwd = await realpath(request.cwd);
  const train = {
    commonDirectory,
    path: join(applyFolder(services.project.store, id), `train-${id}`),
    folder: isWithin(source, cwd) ? relative(source, cwd) : "",
    tree: await git.resolveTree(base),
  };
  return { ...record, train, branch: await readBranch(git) };
}

/** Throws if a handoff is unfinished or was rejected. The user must name such a handoff to apply it. */
function checkNoneIsRejected(run: string, handoffs: Handoff[]): void {
  const rejected = handoffs
    .filter(objectionTo)
    .map((handoff) => `${handoffName(handoff)}: ${objectionTo(handoff)}`);
  if (rejected.length === 0) return;

  const sound = handoffs.filter((handoff) => !objectionTo(handoff)).map(handoffName);
  const example = (sound.length > 0 ? sound : handoffs.map(handoffName)).join(" ");
  throw new LanesError(
    "handoff_marked",
    `Nothing was applied, because some of this work is unfinished or was rejected (${nameSome(rejected)}). Name what you want to apply, for example: pi-lanes apply ${run} ${example}`,
  );
}

async function planStep(
  git: Git,
  { handoff, files, revision }: { handoff: Handoff; files?: string[]; revision?: number },
  markers: boolean,
): Promise<ApplyStep> {
  const { run, child, worktree } = handoff;
  const { key } = child.plan;
  const refuse = (why: string): LanesError =>
    new LanesError("cannot_apply", `Cannot apply "${handoffName(handoff)}": ${why}`);

  const capture = finishedCapture(handoff, revision);
  const status = handoffStatus(child, worktree);
  if (isHiddenHandoff(status)) throw refuse(`the handoff was ${status}. Bring it back first.`);
  const isEmpty = !capture?.changes.files && worktree.applications.length === 0;
  if (!capture || (isEmpty && uncarriedOf(capture).length === 0)) throw refuse("the child changed nothing.");
  if (isEmpty)
    throw refuse(
      `the work is in ${nameSome(uncarriedOf(capture))}, which a patch cannot carry. Copy the work from ${worktree.path}.`,
    );
  const marked = capture.marked.filter((path) => files?.includes(path) ?? true);
  if (marked.length > 0 && !markers)
    throw refuse(
      `${nameSome(marked)} still has conflict markers. Send the handoff back to its child, or apply it with conflict markers.`,
    );

  return {
    run: run.id,
    key,
    title: worktree.lane ?? childTitle(child.plan),
    revision: revision ?? worktree.captures.length,
    files: files && withRenames(await changesBetween(git, capture.base, capture.tree), files, refuse),
    state: "waiting",
    conflicts: [],
  };
}

/** Returns the wanted paths, with both the old and the new name of each renamed file. */
function withRenames(
  changes: ChangedFile[],
  wanted: string[],
  refuse: (why: string) => LanesError,
): string[] {
  const byPath = new Map(changes.flatMap((change) => pathsOf(change).map((path) => [path, change])));

  return wanted.flatMap((path) => {
    const change = byPath.get(path);
    if (!change) throw refuse(`the handoff does not change ${path}. ${suggest(path, byPath.keys())}`);
    return pathsOf(change);
  });
}
