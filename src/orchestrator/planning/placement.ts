import { join, relative } from "node:path";
import type { ChildParams } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import type { Settings } from "../../config/settings.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { enclosingCheckout, isWithin, type Project, resolveRealPath } from "../../platform/project.ts";
import { canEdit } from "../domain/child-abilities.ts";
import { captureLeftBy, isDetached, isRunning, leaseKey } from "../domain/worktree-state.ts";
import { type Base, requireCheckout, resolveBase } from "../git/base.ts";
import { Git } from "../git/git.ts";
import { deleteRefs, pin } from "../git/repository.ts";
import { addressOf, type Handoff, type Run, type RunChild, workersIn } from "../state/run.ts";
import { slugOf, worktreesFolder } from "../storage/layout.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import type { ChildPlan, Stage, WorktreePlan } from "../storage/schemas/plans.ts";

export type ChildPlace = Pick<ChildPlan, "cwd" | "worktree" | "sharedWorktree">;

export interface NewChild {
  key: string;
  id: string;
  stage?: Stage;
}

/** Decides where the children of one group work. It does not create the worktrees. */
export class Placement {
  private readonly project: Project;
  private readonly run: Run;
  private readonly settings: Settings;
  /** Caches bases, so that a checkout is examined once and the whole group starts from one commit. */
  private readonly bases = new Map<string, Base>();
  private readonly pinned: WorktreePlan[] = [];

  constructor(project: Project, run: Run, settings: Settings) {
    this.project = project;
    this.run = run;
    this.settings = settings;
  }

  async baseFor(cwd: string, { baseRef, snapshot }: ChildParams): Promise<Base> {
    const { run } = this;
    const source = requireCheckout(cwd);
    const request = JSON.stringify([source, baseRef, snapshot ?? false]);
    const known = this.bases.get(request);
    if (known) return known;

    const { scriptPath, checkout, cwd: home } = run.state.spec;
    const start = source === enclosingCheckout(home) ? checkout : undefined;
    const { leftOut, ...base } = await resolveBase(this.gitIn(source), {
      baseRef: baseRef ?? (snapshot ? undefined : this.settings.worktree?.baseRef),
      snapshot,
      start,
      mayLeaveEdits: start?.wasClean && !hasEditorInCheckout(run),
      script: scriptPath && resolveRealPath(scriptPath),
    });
    if (leftOut.length > 0)
      run.note(
        `Worktrees start from the commit ${base.base.slice(0, 12)}, without your uncommitted changes to ${nameSome(leftOut)}.`,
      );

    this.bases.set(request, base);
    return base;
  }

  /** Places the child in a new worktree, in the folder that corresponds to `cwd`. */
  async isolated(child: NewChild, cwd: string, params: ChildParams): Promise<ChildPlace> {
    const base = await this.baseFor(cwd, params);
    const worktree = this.newWorktree(child, { ...base, source: this.homeOf(base.source) });

    // No branch holds a snapshot while its child is queued, so `git gc` would remove it.
    if (base.isSnapshot) {
      this.pinned.push(worktree);
      await pin(this.gitIn(base.source), worktree, "base", base.base);
    }
    return { worktree, cwd: join(worktree.path, relative(base.source, cwd)) };
  }

  /** Deletes the refs that were pinned for a group that is then refused. */
  async abandon(): Promise<void> {
    for (const worktree of this.pinned.splice(0)) await deleteRefs(this.gitIn(worktree.source), worktree);
  }

  private gitIn(cwd: string): Git {
    return new Git({ cwd, env: this.run.root.gitEnvironment });
  }

  /** Returns the checkout that work in this one is applied to. That is never a parent's worktree, which may be removed. */
  homeOf(checkout: string): string {
    const above = this.run.enclosing().flatMap(({ parent }) => parent?.run.handoffOf(parent.child) ?? []);
    return above.find(({ worktree }) => worktree.path === checkout)?.worktree.source ?? checkout;
  }

  /**
   * Places the child in the worktree of an earlier child. A retry must start from what that child left. So if others
   * have worked there since, the child gets a new worktree with exactly that content.
   */
  following(child: NewChild, earlier: RunChild, handoff: Handoff, folder: string): ChildPlace {
    const { worktree } = handoff;
    const origin = earlier.run.origin(earlier.child.plan.key);
    const left = origin.child.success && captureLeftBy(origin.child.success, worktree);

    const lastToSucceed = worktree.lastHolderToSucceed ?? leaseKey(addressOf(handoff));
    const isAsLeft =
      lastToSucceed === leaseKey(addressOf(origin)) && worktree.captures.at(-1)?.tree === left?.tree;
    const isSound = !worktree.captureFailure && !isRunning(handoff.child, worktree);

    if (!earlier.child.plan.reused || !left || (isAsLeft && isSound)) return sharing(handoff, folder);
    return this.seeded(child, handoff, left, folder);
  }

  /** Places the child where an earlier child stopped. If others have changed that worktree since, it gets a new one. */
  takingOver(child: NewChild, origin: RunChild): ChildPlace {
    const handoff = origin.run.handoffOf(origin.child);
    if (!handoff) return { cwd: origin.child.plan.cwd };

    const { worktree } = handoff;
    const folder = relative(worktree.path, origin.child.plan.cwd);
    const left = captureLeftBy(origin.child, worktree);
    const isChangedByOthers = workersIn(handoff).some(
      ({ child: other }) =>
        other.revision > origin.child.revision && captureLeftBy(other, worktree)?.tree !== left?.tree,
    );
    return left && isChangedByOthers ? this.seeded(child, handoff, left, folder) : sharing(handoff, folder);
  }

  private seeded(child: NewChild, { worktree }: Handoff, left: Capture, folder: string): ChildPlace {
    const { source, commonDirectory, path } = worktree;
    const isSnapshot = isDetached(worktree);
    const { base, commit, tree, head, isHeadForeign } = left;
    const fresh = this.newWorktree(child, { source, commonDirectory, isSnapshot, base });
    const seed = { path, commit, tree, head, isHeadForeign };
    return { worktree: { ...fresh, seed }, cwd: join(fresh.path, folder) };
  }

  private newWorktree({ key, id, stage }: NewChild, base: Base): WorktreePlan {
    const { project } = this;
    const { dir } = this.settings.worktree ?? {};
    const folder = dir
      ? resolveRealPath(resolveUserPath(dir, process.env, project.root))
      : worktreesFolder(project.store);

    if (dir && isWithin(base.source, folder)) {
      throw new LanesError(
        "invalid_settings",
        `Cannot create a worktree: lanes.worktree.dir is ${folder}, inside the checkout. Name a folder outside it, such as "../worktrees".`,
      );
    }

    const slug = slugOf({ key: stage?.lane ?? key, id });
    return {
      ...base,
      lane: stage?.lane,
      path: join(folder, slug),
      branch: `pi-lanes/${this.run.id}/${slug}`,
    };
  }
}

/** Returns whether uncommitted changes may be a child's work, which a new worktree must not silently leave out. */
function hasEditorInCheckout(run: Run): boolean {
  return run.familyChildren().some(({ run, child }) => !run.handoffOf(child) && canEdit(child.plan));
}

function sharing(handoff: Handoff, folder: string): ChildPlace {
  const { path } = handoff.worktree;
  return { sharedWorktree: { ...addressOf(handoff), path }, cwd: join(path, folder) };
}
