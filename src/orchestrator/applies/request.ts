import { realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import { suggest } from "../../checks/nearest.ts";
import type { HostApi } from "../../protocol/api.ts";
import { LanesError } from "../../protocol/errors.ts";
import { type ApplyStep, type ChangedFile, pathsOf } from "../../protocol/handoffs.ts";
import { isWithin } from "../../protocol/project.ts";
import { childTitle, nameSome } from "../../protocol/wording.ts";
import { isSuperseded, objectionTo } from "../handoffs/judgment.ts";
import { finishedCapture, handoffName, handoffsIn } from "../handoffs/review.ts";
import type { Services } from "../services.ts";
import type { ApplyRecord } from "../store/entries.ts";
import { applyFolder } from "../store/layout.ts";
import type { Handoff, Runs } from "../store/runs.ts";
import { handoffStatus, uncarriedOf } from "../store/worktree-state.ts";
import { branchOf, resolveBase } from "../worktrees/base.ts";
import { changesBetween } from "../worktrees/changes.ts";
import { Git } from "../worktrees/git.ts";

export type ApplyRequest = HostApi["apply.start"]["params"];

/** Checks a request whole, and pins each handoff at its revision. */
export async function planApply(
  { project }: Services,
  runs: Runs,
  request: ApplyRequest,
): Promise<ApplyRecord> {
  const { id, check, markers } = request;
  const chosen = request.handoffs.flatMap(({ run, key, files }) => {
    const all = handoffsIn(runs, run, key === undefined ? [] : [key], ["pending", "ready", "attention"]);
    const found = all.filter((handoff) => key !== undefined || !isSuperseded(handoff));
    if (key === undefined) checkNoneIsRejected(run, found);
    return found.map((handoff) => ({ handoff, files }));
  });
  const distinct = [...new Map(chosen.map((each) => [each.handoff.worktree, each])).values()];

  const [source, other] = new Set(distinct.map(({ handoff }) => handoff.worktree.source));
  if (!source)
    throw new LanesError(
      "refused",
      'No handoff of that run waits to be applied. "pi-lanes handoffs" lists those that do.',
    );
  if (other)
    throw new LanesError(
      "refused",
      `These handoffs come from both ${source} and ${other}. Apply them apart.`,
    );

  const git = new Git({ cwd: source });
  const steps = await Promise.all(
    distinct.map(({ handoff, files }) => planStep(git, handoff, files, markers)),
  );
  const record: ApplyRecord = {
    id,
    state: "checking",
    startedAt: Date.now(),
    source,
    check,
    markers,
    steps,
    files: [],
    names: [],
    completed: [],
  };
  if (check === undefined) return record;

  const { base, commonDirectory } = await resolveBase(source, "HEAD", true);
  const cwd = await realpath(request.cwd);
  const train = {
    commonDirectory,
    path: join(applyFolder(project.store, id), `train-${id}`),
    folder: isWithin(source, cwd) ? relative(source, cwd) : "",
    tree: await git.line("rev-parse", `${base}^{tree}`),
  };
  return { ...record, train, branch: await branchOf(git) };
}

/** Work that is unfinished or was rejected is applied only by its name. */
function checkNoneIsRejected(run: string, handoffs: Handoff[]): void {
  const rejected = handoffs
    .filter(objectionTo)
    .map((handoff) => `${handoffName(handoff)}: ${objectionTo(handoff)}`);
  if (rejected.length === 0) return;

  const sound = handoffs.filter((handoff) => !objectionTo(handoff)).map(handoffName);
  const example = (sound.length > 0 ? sound : handoffs.map(handoffName)).join(" ");
  throw new LanesError(
    "refused",
    `Nothing was applied, since some of this work is unfinished or was rejected (${nameSome(rejected)}). Name what you want, as in: pi-lanes apply ${run} ${example}`,
  );
}

async function planStep(
  git: Git,
  handoff: Handoff,
  files: string[] | undefined,
  markers: boolean,
): Promise<ApplyStep> {
  const { run, child, worktree } = handoff;
  const { key } = child.plan;
  const refuse = (why: string): LanesError =>
    new LanesError("refused", `Cannot apply "${handoffName(handoff)}": ${why}`);

  const capture = finishedCapture(handoff);
  const status = handoffStatus(child, worktree);
  if (status === "discarded") throw refuse("it was discarded. Bring it back first.");
  if (!capture || status === "empty") throw refuse("it changed nothing.");
  if (status === "attention")
    throw refuse(
      `its work is in ${nameSome(uncarriedOf(capture))}, which a patch cannot carry. Take it from ${worktree.path}.`,
    );
  if (capture.marked.length > 0 && !markers)
    throw refuse(
      `${nameSome(capture.marked)} still has conflict markers. Have its child resolve them, or apply it with markers.`,
    );

  return {
    run: run.id,
    key,
    title: worktree.lane ?? childTitle(child.plan),
    revision: worktree.captures.length,
    files: files && withRenames(await changesBetween(git, capture.base, capture.tree), files, refuse),
    state: "waiting",
    conflicts: [],
  };
}

/** A renamed file is applied under both of its names. */
function withRenames(
  changes: ChangedFile[],
  wanted: string[],
  refuse: (why: string) => LanesError,
): string[] {
  const byPath = new Map(changes.flatMap((change) => pathsOf(change).map((path) => [path, change])));

  return wanted.flatMap((path) => {
    const change = byPath.get(path);
    if (!change) throw refuse(`it does not change ${path}. ${suggest(path, byPath.keys())}`);
    return pathsOf(change);
  });
}
