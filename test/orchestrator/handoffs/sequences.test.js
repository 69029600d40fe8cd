import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import * as fc from "fast-check";
import { LanesError } from "../../../src/base/errors.ts";
import { bringBack, discard } from "../../../src/orchestrator/handoffs/decisions.ts";
import { sendConflict } from "../../../src/orchestrator/runs/feedback.ts";
import { contentsOf, lines, Workshop, withGitFailure } from "../../support/workshop.js";

// A file's name shows its owner. The child makes `child-N` and the user `user-N`, and `private` is never committed. In
// `shared`, the first line is the child's, the last is the user's, and both write the middle one.

const setLine = (line, text) =>
  `sed '${line}s/.*/${text}/' shared > ../line; cat ../line > shared; rm ../line`;
const commitAll = "git add -A; git commit -qm work --allow-empty";

const childActions = {
  write: (n) => `echo ${n} > child-${n}`,
  editShared: (n) => setLine(1, `child ${n}`),
  editContested: (n) => setLine(5, `contested by child ${n}`),
  commit: (n) => `echo ${n} > child-${n}; ${commitAll}`,
  amend: (n) => `echo ${n} > child-${n}; git add -A; git commit -q --amend --no-edit --allow-empty`,
  stash: () => "git stash -qu",
  stashAndPop: () => "git stash -qu; git stash pop -q || true",
  merge: () => `${commitAll}; git merge -q --no-edit main || git merge --abort`,
  mergeSide: () => `${commitAll}; git merge -q --no-edit side || git merge --abort`,
  rebase: () => `${commitAll}; git rebase -q main || git rebase --abort`,
  rebaseOnto: () => `${commitAll}; git rebase -q --onto old main || git rebase --abort`,
  resetHard: () => "git reset -q --hard HEAD~",
  resetSoft: () => "git reset -q --soft HEAD~",
  resetToMain: () => "git reset -q --hard main",
  resetMixedToMain: () => "git reset -q main",
  switchAway: () => "git switch -q --detach old",
  switchBack: () => "git checkout -q -",
  switchToNew: (n) => `git switch -qc mine-${n}`,
};
/** If the child does only these things, its own work can always be identified. */
const plainActions = [
  "write",
  "editShared",
  "commit",
  "amend",
  "stashAndPop",
  "merge",
  "rebase",
  "switchToNew",
];

const commitOwn = "git add -A -- . ':!private'; git commit -qm mine --allow-empty";
const userActions = {
  edit: (n) => setLine(9, `user ${n}`),
  editContested: (n) => setLine(5, `contested by user ${n}`),
  commit: (n) => `echo ${n} > user-${n}; ${commitOwn}`,
  dropCommit: () => "git reset -q --keep HEAD~",
  revert: () => "git rev-parse HEAD~; git revert --no-edit HEAD || git revert --abort",
};
const productActions = [
  "editInWorktree",
  "resolve",
  "apply",
  "apply",
  "undo",
  "discard",
  "branch",
  "branchWithCommits",
];

const step = fc.record({
  action: fc.oneof(
    {
      weight: 5,
      arbitrary: fc.record({
        child: fc.array(fc.constantFrom(...Object.keys(childActions)), { minLength: 1, maxLength: 3 }),
      }),
    },
    { weight: 4, arbitrary: fc.record({ user: fc.constantFrom(...Object.keys(userActions), "commit") }) },
    { weight: 6, arbitrary: fc.record({ product: fc.constantFrom(...productActions) }) },
  ),
  failure: fc.option(fc.record({ at: fc.nat(35), isAfterEffect: fc.boolean() }), { freq: 2 }),
});

function assertNone(items, isWrong) {
  assert.deepEqual([...items].filter(isWrong), []);
}

class Sequence {
  shop = new Workshop({ shared: lines("s"), "user-a": "a" });
  count = 0;
  /** The child's files that it has not thrown away on purpose. */
  owed = new Set();
  isPlain = true;
  /** Every path that a review has shown. */
  shown = new Set();
  applies = [];

  async play(isSnapshot, steps) {
    const { shop } = this;
    shop.sh(
      "git branch old; git switch -qc side; echo s > user-side; git add .; git commit -qm side; git switch -q main",
    );
    shop.commit({ "user-b": "b" });
    shop.sh("echo mine > private");
    this.work = await shop.handoff(
      "echo first > child-first",
      isSnapshot ? { snapshot: true } : { baseRef: "HEAD" },
    );
    this.owed.add("child-first");
    this.checkHandoff();

    for (const { action, failure } of steps) {
      const fails = (_args, index) => index === failure?.at;
      // A child that then merges main has two lines of history, which may conflict.
      if (action.user === "dropCommit") this.isPlain = false;
      if (action.user) await this.tolerate(() => shop.sh(userActions[action.user](++this.count)));
      else
        await withGitFailure({ ...failure, fails }, () =>
          action.child ? this.revise(action.child) : this[action.product](),
        );

      await this.work.manager.refresh();
      this.checkHandoff();
    }
  }

  /** Git refuses many random commands, which is part of the sequence. */
  async tolerate(command) {
    try {
      await command();
    } catch (error) {
      if (error.status === undefined) throw error;
    }
  }

  /** Resolves to `undefined` if the product refuses. Any other error fails the test. */
  attempt(promise) {
    return promise.catch((error) => {
      if (!(error instanceof LanesError)) throw error;
    });
  }

  changesBetween(before, after) {
    return this.shop.git("diff", "--no-renames", "--name-status", before, after).split("\n").filter(Boolean);
  }

  childFiles() {
    return readdirSync(this.work.path).filter((name) => name.startsWith("child-"));
  }

  async revise(actions) {
    const { work, shop } = this;
    const isReady = await this.attempt(
      work.manager.prepare(async () => process.env, shop.closing.signal).then(() => true),
    );

    for (const name of isReady ? actions : []) {
      const before = this.childFiles();
      const n = ++this.count;
      await this.tolerate(() => work.shAsChild(typeof name === "function" ? name(n) : childActions[name](n)));
      this.isPlain &&= plainActions.includes(name);

      const after = this.childFiles();
      if (after.includes(`child-${n}`)) this.owed.add(`child-${n}`);
      if (!/^switch/.test(name)) for (const file of before) if (!after.includes(file)) this.owed.delete(file);
    }
    await work.finish();
  }

  /** Checks that a handoff holds the child's own work and nothing else, or says that it needs attention. */
  checkHandoff() {
    const { work, shop } = this;
    const capture = work.worktree.captures.at(-1);
    assert.equal(work.worktree.captureFailure, undefined);
    assert.doesNotMatch(shop.git("log", "--format=", "--name-only", "--branches", "--tags"), /^private$/m);
    if (capture.doubt) return assert.ok(!this.isPlain, capture.doubt);

    const patch = shop.git("diff", "--no-renames", "-U0", capture.base, capture.tree);
    assert.doesNotMatch(patch, /^diff --git a\/(user-|private)|^[-+](user \d|s9)/m);
    const files = shop.git("ls-tree", "--name-only", capture.tree).split("\n");
    assertNone(this.owed, (name) => !files.includes(name));

    this.review = this.changesBetween(capture.base, capture.tree);
    for (const line of this.review) this.shown.add(line.slice(2));
  }

  /** The user edits the worktree, and applies without looking again. The edit is neither applied unseen nor lost. */
  async editInWorktree() {
    const { work, shop } = this;
    if (work.worktree.phase.state !== "ready" || work.worktree.captures.at(-1).doubt) return;

    const name = `child-${++this.count}`;
    work.sh(`echo by hand > ${name}`);
    this.owed.add(name);
    const before = contentsOf(shop.root);
    assert.equal(await this.attempt(shop.apply(work)), undefined);
    assert.deepEqual(contentsOf(shop.root), before);
  }

  async resolve() {
    const { work, shop } = this;
    const { number } = work.child.prompt;
    await this.attempt(sendConflict(shop.services, work));
    if (work.child.prompt.number === number) return;

    // The move starts from the checkout, where the user may have reverted some of the child's files.
    this.owed.clear();
    const keepOwnSide = () =>
      "sed -e '/^<<<<<<</,/^=======/d' -e '/^>>>>>>>/d' shared > ../line; cat ../line > shared; rm ../line";
    await this.revise([keepOwnSide]);
  }

  /** Checks that an apply changes only what a review showed, and does so completely or not at all. */
  async apply() {
    const { work, shop } = this;
    const before = contentsOf(shop.root);
    const result = await this.attempt(shop.apply(work));
    const after = contentsOf(shop.root);
    if (result?.state !== "applied") return assert.deepEqual(after, before);

    const changed = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
    assertNone(changed, (name) => !this.shown.has(name));
    assert.equal(after.shared.trimEnd().split("\n").at(-1), before.shared.trimEnd().split("\n").at(-1));
    for (const line of this.review) if (line.startsWith("A")) assert.ok(line.slice(2) in after, line);
    if (changed.length > 0) this.applies.push({ before, after });
  }

  async undo() {
    const before = contentsOf(this.shop.root);
    const result = await this.attempt(this.shop.undo());
    const after = contentsOf(this.shop.root);
    if (!result) return assert.deepEqual(after, before);

    const applied = this.applies.pop();
    for (const name of Object.keys({ ...before, ...after, ...applied.before })) {
      const wasApplied = applied.before[name] !== applied.after[name];
      if (!wasApplied) assert.equal(after[name], before[name], name);
      else if (before[name] === applied.after[name]) assert.equal(after[name], applied.before[name], name);
    }
  }

  async discard() {
    const { work } = this;
    discard([work.handoff]);
    await work.manager.release();
    bringBack([work.handoff]);
  }

  /** Checks that a branch changes only what the review shows, on top of the user's commits. */
  async branch(keepCommits = false) {
    const { work, shop } = this;
    const name = `result-${++this.count}`;
    if (!(await this.attempt(work.branch(name, { keepCommits })))) return;

    assert.doesNotMatch(shop.git("log", "--format=", "--name-only", name), /^private$/m);
    if (keepCommits) return;

    const files = shop.git("ls-tree", "--name-only", name);
    assertNone(this.changesBetween(`${name}^`, name), (line) => !this.review.includes(line));
    assertNone(this.review, (line) => line.startsWith("A") && !files.includes(line.slice(2)));

    const subjects = shop.git("log", "--format=%s", name, "^main").split("\n");
    assert.equal(subjects.filter((subject) => !/^(mine$|Revert|Reapply|Change)/.test(subject)).length, 1);
  }

  branchWithCommits() {
    return this.branch(true);
  }
}

describe("for random sequences of a child's and a user's actions, with git failing at any command", () => {
  it("a handoff is the child's own work, the user gets what the review showed, and an apply or undo is whole", async function () {
    const numRuns = Number(process.env.PROPERTY_RUNS ?? 15);
    this.timeout(120_000 + numRuns * 4000);

    const steps = fc.array(step, { minLength: 3, maxLength: 8 });
    const property = fc.asyncProperty(fc.boolean(), steps, async (isSnapshot, steps) => {
      const sequence = new Sequence();
      await sequence.play(isSnapshot, steps).finally(() => sequence.shop.close());
    });
    await fc.assert(property, {
      seed: Number(process.env.PROPERTY_SEED ?? 20270102),
      numRuns,
      unbiased: true,
      endOnFailure: true,
      includeErrorInReport: true,
      path: process.env.PROPERTY_PATH,
    });
  });
});
