import { join, relative } from "node:path";
import type { ChildParams } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import type { Settings } from "../../config/settings.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { enclosingCheckout, isWithin, type Project, realPathOf } from "../../platform/project.ts";
import { canEdit } from "../domain/child-abilities.ts";
import { captureLeftBy, guestName, isAtWork, isDetached } from "../domain/worktree-state.ts";
import { type Base, checkoutOf, resolveBase } from "../git/base.ts";
import { Git } from "../git/git.ts";
import { hold, letGo } from "../git/repository.ts";
import { addressOf, type Handoff, type Placed, type Run, workersIn } from "../state/run.ts";
import { slugOf, worktreesFolder } from "../storage/layout.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import type { ChildPlan, Stage, WorktreePlan } from "../storage/schemas/plans.ts";

export type Place = Pick<ChildPlan, "cwd" | "worktree" | "guestOf">;

export interface Newcomer {
  key: string;
  id: string;
  stage?: Stage;
}

/** Decides where the children of one group work. It makes no worktree. */
export class Placement {
  private readonly project: Project;
  private readonly run: Run;
  private readonly settings: Settings;
  /** So that a checkout is examined once, and the whole group starts from one commit. */
  private readonly bases = new Map<string, Base>();
  private readonly pinned: WorktreePlan[] = [];

  constructor(project: Project, run: Run, settings: Settings) {
    this.project = project;
    this.run = run;
    this.settings = settings;
  }

  async baseFor(cwd: string, { baseRef, snapshot }: ChildParams): Promise<Base> {
    const { run } = this;
    const source = checkoutOf(cwd);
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
      script: scriptPath && realPathOf(scriptPath),
    });
    if (leftOut.length > 0)
      run.note(
        `Worktrees start from the commit ${base.base.slice(0, 12)}, without your uncommitted changes to ${nameSome(leftOut)}.`,
      );

    this.bases.set(request, base);
    return base;
  }

  /** In a new worktree, in the folder that answers to `cwd`. */
  async isolated(child: Newcomer, cwd: string, params: ChildParams): Promise<Place> {
    const base = await this.baseFor(cwd, params);
    const worktree = this.newWorktree(child, { ...base, source: this.homeOf(base.source) });

    // No branch holds a snapshot while its child is queued, so `git gc` would remove it.
    if (base.isSnapshot) {
      this.pinned.push(worktree);
      await hold(this.gitIn(base.source), worktree, "base", base.base);
    }
    return { worktree, cwd: join(worktree.path, relative(base.source, cwd)) };
  }

  /** For a group that is refused after all. */
  async abandon(): Promise<void> {
    for (const worktree of this.pinned.splice(0)) await letGo(this.gitIn(worktree.source), worktree);
  }

  private gitIn(cwd: string): Git {
    return new Git({ cwd, env: this.run.root.gitEnvironment });
  }

  /** The checkout that work in this one is applied to. A parent's worktree may be gone by then, so it is not that. */
  homeOf(checkout: string): string {
    const above = this.run.enclosing().flatMap(({ parent }) => parent?.run.handoffOf(parent.child) ?? []);
    return above.find(({ worktree }) => worktree.path === checkout)?.worktree.source ?? checkout;
  }

  /**
   * In a folder of the worktree that an earlier child worked in. A retry must start from what that child left, so
   * where others have worked there since, it gets a new worktree that holds just that.
   */
  following(child: Newcomer, earlier: Placed, handoff: Handoff, folder: string): Place {
    const { worktree } = handoff;
    const origin = earlier.run.origin(earlier.child.plan.key);
    const left = origin.child.success && captureLeftBy(origin.child.success, worktree);

    const lastToSucceed = worktree.lastGuestToSucceed ?? guestName(addressOf(handoff));
    const isAsLeft =
      lastToSucceed === guestName(addressOf(origin)) && worktree.captures.at(-1)?.tree === left?.tree;
    const isSound = !worktree.captureFailure && !isAtWork(handoff.child, worktree);

    if (!earlier.child.plan.reused || !left || (isAsLeft && isSound)) return sharing(handoff, folder);
    return this.seeded(child, handoff, left, folder);
  }

  /** Where an earlier child left off. If others have changed its worktree since, a new one holds what it left. */
  takingUp(child: Newcomer, origin: Placed): Place {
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

  private seeded(child: Newcomer, { worktree }: Handoff, left: Capture, folder: string): Place {
    const { source, commonDirectory, path } = worktree;
    const isSnapshot = isDetached(worktree);
    const { base, commit, tree, head, isHeadForeign } = left;
    const fresh = this.newWorktree(child, { source, commonDirectory, isSnapshot, base });
    return {
      worktree: { ...fresh, seed: { path, commit, tree, head, isHeadForeign } },
      cwd: join(fresh.path, folder),
    };
  }

  private newWorktree({ key, id, stage }: Newcomer, base: Base): WorktreePlan {
    const { project } = this;
    const { dir } = this.settings.worktree ?? {};
    const folder = dir
      ? realPathOf(resolveUserPath(dir, process.env, project.root))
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

/** Uncommitted changes may then be a child's work, which a worktree must not silently lack. */
function hasEditorInCheckout(run: Run): boolean {
  return run
    .family()
    .some((each) =>
      [...each.state.children.values()].some((child) => !each.handoffOf(child) && canEdit(child.plan)),
    );
}

function sharing(handoff: Handoff, folder: string): Place {
  const { path } = handoff.worktree;
  return { guestOf: { ...addressOf(handoff), path }, cwd: join(path, folder) };
}
