import assert from "node:assert/strict";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { decideWorktree } from "../../../src/orchestrator/domain/worktree-phase.ts";
import { contentsOf, eachInWorkshop, lines, replace } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

const commit = (name) => `echo ${name} > ${name}; git add ${name}; git commit -qm ${name}`;

/** The worktree starts at main, which then gains `later.txt`. The branch `old` lacks two commits, and `side` has one more. */
const histories = [
  ["rebases onto main", `${commit("own")}; git rebase main`, ["own"]],
  ["merges main", `${commit("own")}; git merge main --no-edit`, ["own"]],
  ["merges main and does not commit that", `${commit("own")}; git merge main --no-commit`, ["own"]],
  ["pulls", "git pull -q --ff-only . main; echo own > own", ["own"]],
  ["merges a branch that has left its base", `${commit("own")}; git merge side --no-edit`, ["own"]],
  ["rebases onto such a branch", `${commit("own")}; git rebase side`, ["own"]],
  ["resets to main, with its files", "git reset --hard main; echo own > own", ["own"]],
  ["resets to main, without its files", `${commit("own")}; git reset --soft main`, ["own"]],
  [
    "squashes back to its base after a rebase",
    `b=$(git rev-parse HEAD); ${commit("own")}; git rebase main; git reset --soft $b`,
    ["own"],
  ],
  ["moves its commit onto an older branch", `${commit("own")}; git rebase --onto old main`, ["own"]],
  [
    "aborts a rebase after one step of it",
    `${commit("own")}; echo more > own; echo x > later.txt; git add .; git commit -m x; git rebase main || git rebase --abort`,
    ["later.txt", "own"],
  ],
  [
    "merges a branch that nobody else has had",
    `git worktree add -qb aside ../aside; (cd ../aside; ${commit("own")}); git merge aside; git worktree remove ../aside; git branch -D aside`,
    /cannot be told apart/,
  ],
  ["rebases another branch", `${commit("own")}; git rebase main side`, /made the commit/],
  ["amends the user's last commit", "echo own > own; git add .; git commit --amend --no-edit", ["own"]],
  ["uncommits the user's last commit", "git reset HEAD~; echo own > own", ["own"]],
  ["works on an older branch", "git switch old; echo own > own", ["own"]],
  ["looks at an older branch and comes back", `${commit("own")}; git switch old; git switch -`, ["own"]],
  ["works on a branch of its own", `git switch -c mine; ${commit("own")}`, ["own"]],
  [
    "deletes an experiment",
    `git switch -c try; ${commit("bad")}; git switch -; git branch -D try; echo own > own`,
    ["own"],
  ],
  ["drops a commit of its own", `${commit("own")}; ${commit("bad")}; git reset --hard HEAD~`, ["own"]],
  [
    "commits and then switches to an older branch",
    `${commit("own")}; git switch old`,
    /made the commit \w{12} on the branch pi-lanes/,
  ],
  [
    "leaves its commit on a branch of its own",
    `git switch -c mine; ${commit("own")}; git switch -`,
    /on the branch mine/,
  ],
  [
    "gives up in the middle of a rebase",
    "echo x > later.txt; git add .; git commit -m x; git rebase main || true",
    /rebase unfinished/,
  ],
  [
    "merges main and drops its changes",
    `${commit("own")}; git merge -s ours main --no-edit`,
    /cannot be told apart/,
  ],
  [
    "commits with plumbing",
    "echo own > own; git add .; git reset $(git commit-tree -p HEAD -m own $(git write-tree))",
    /cannot be told apart/,
  ],
];

describe("a child's own work", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
    shop.sh(
      `git branch old; ${commit("first")}; git switch -qc side; ${commit("side.txt")}; git switch -q main; ${commit("second")}`,
    );
  });

  async function handoffAfter(script, options) {
    const work = await shop.allocate(options);
    shop.sh(`echo later > later.txt; git add later.txt; git commit -qm later later.txt`);
    work.sh(script);
    return work.finish();
  }

  for (const [history, script, expected] of histories) {
    it(`is ${Array.isArray(expected) ? "all of the patch" : "flagged for attention"} when it ${history}`, async () => {
      const work = await handoffAfter(script);
      if (Array.isArray(expected))
        return assert.deepEqual([work.view.state, work.files], ["ready", expected]);

      assert.deepEqual([work.view.state, work.view.patchPath], ["attention", undefined]);
      assert.match(work.view.notes[0], expected);
      await assert.rejects(shop.apply(work), { code: "handoff_unclear" });
    });
  }

  it("does not bring back a commit that the user has reverted since the child rebased onto it", async () => {
    const work = await handoffAfter(`${commit("own")}; git rebase main`);
    shop.git("revert", "--no-edit", "HEAD");
    assert.deepEqual((await shop.apply(work)).files, ["own"]);
  });

  it("holds the child's side of a conflict that it resolved in a rebase", async () => {
    const work = await handoffAfter(
      "echo x > later.txt; git add .; git commit -m x; git rebase main || true; echo both > later.txt; git add .; GIT_EDITOR=true git rebase --continue",
    );
    await shop.apply(work);
    assert.equal(shop.read("later.txt"), "both\n");
  });

  it("leaves out a snapshot that a rebase has replayed, also where the child has edited it", async () => {
    writeFiles(shop.root, { "draft.txt": lines("d"), "private.txt": "mine" });
    const work = await handoffAfter(
      `${replace("draft.txt", "d1", "own")}; git commit -qam own; git rebase main`,
      { snapshot: true },
    );
    assert.deepEqual([work.files, work.view.changes], [["draft.txt"], { files: 1, added: 1, removed: 1 }]);
  });

  it("is found again once the user has gone back to the child's commit, and in a worktree that was made again", async () => {
    const work = await handoffAfter(`${commit("own")}; git rebase main; git switch old`);
    work.sh("git switch -");
    await work.manager.refresh();
    assert.deepEqual(work.files, ["own"]);

    rmSync(work.path, { recursive: true });
    await work.revise("git reset --soft HEAD~; echo more > more");
    assert.deepEqual(work.files, ["more", "own"]);
  });

  it("needs attention when it has all been left in the child's stash, and gets a note when some has", async () => {
    const work = await shop.allocate();
    await work.shAsChild("echo own > own; git stash -u");
    await work.finish();
    assert.deepEqual([work.view.state, shop.git("stash", "list")], ["attention", ""]);

    await work.revise("echo more > more");
    assert.match(work.view.notes.join(), /left a stash/);
    work.sh(/"(git stash apply \w+)"/.exec(work.worktree.captures[0].doubt)[1]);
    await work.manager.refresh();
    assert.deepEqual([work.files, work.view.notes], [["more", "own"], []]);
  });

  it("leaves out a snapshot that the child has copied to another branch", async () => {
    writeFiles(shop.root, { "private.txt": "mine" });
    const work = await handoffAfter(
      `${commit("own")}; git switch -c clean main; git cherry-pick main..@{-1}`,
      { snapshot: true },
    );
    assert.deepEqual(work.files, ["own"]);
  });

  it("deletes no uncommitted file of the user's when the child rebases its commit off the snapshot", async () => {
    writeFiles(shop.root, { "private.txt": "mine" });
    const work = await shop.handoff(`${commit("own")}; git rebase --onto main HEAD~`, { snapshot: true });
    assert.deepEqual(work.files, ["own"]);
  });

  it("leaves out a copied secret that the child has committed with everything else", async () => {
    shop.commit({ ".gitignore": ".env\n", ".env": "SECRET=1" });
    shop.configure({ worktree: { copy: ".env" } });
    const work = await shop.handoff("echo dist > .gitignore; git add -A; git commit -qm Scaffold");
    assert.deepEqual(work.files, [".gitignore"]);
  });

  it("is still reported as missing in a worktree that was made again, until the user has merged it", async () => {
    const work = await shop.handoff(`git switch -c mine; ${commit("own")}; git switch -`);
    rmSync(work.path, { recursive: true });
    await work.revise("echo more > more");
    assert.equal(work.view.state, "attention");

    work.sh("git merge mine");
    await work.manager.refresh();
    assert.deepEqual(work.files, ["more", "own"]);
  });

  it("stays the same when reflogs expire, also for a child that continues", async () => {
    const work = await handoffAfter(`git switch -c mine; ${commit("own")}; echo more > more`);
    shop.git("reflog", "expire", "--expire=now", "--all");
    await work.manager.refresh();
    assert.deepEqual(work.files, ["more", "own"]);

    await work.revise("echo last > last");
    assert.deepEqual(work.files, ["last", "more", "own"]);
  });

  it("is found when a child is resumed whose folder was deleted after it had committed", async () => {
    const work = await handoffAfter(`${commit("own")}; rm -rf "$PWD"`);
    await work.revise("echo more > more");
    assert.deepEqual(work.files, ["more", "own"]);
  });

  it("is found where the repository keeps no reflogs", async () => {
    shop.git("config", "core.logAllRefUpdates", "false");
    assert.deepEqual((await handoffAfter(`${commit("own")}; git rebase main`)).files, ["own"]);
  });

  const crashes = {
    "deleted, and made again by a write": (path) => {
      rmSync(path, { recursive: true });
      writeFiles(path, { "new.txt": "new" });
    },
    "emptied of everything": (path) => {
      rmSync(path, { recursive: true });
      mkdirSync(path);
    },
    "emptied of its visible files": (path) => shop.sh("rm -r *", path),
  };

  for (const [crash, lose] of Object.entries(crashes)) {
    it(`needs attention, and deletes nothing, when its folder is ${crash}`, async () => {
      const before = contentsOf(shop.root);
      const [under, afterwards] = [await shop.allocate(), await shop.handoff("echo own > own")];
      for (const { path } of [under, afterwards]) lose(path);
      await under.finish();

      for (const work of [under, afterwards]) {
        await assert.rejects(shop.apply(work), /The capture failed/);
        assert.deepEqual([work.view.state, existsSync(work.path)], ["attention", true]);
      }
      assert.deepEqual(contentsOf(shop.root), before);
      assert.deepEqual((await shop.apply(afterwards, { revision: 1 })).files, ["own"]);
    });
  }

  it("is never read from files that are being moved, or from a folder that git does not confirm", () => {
    for (const goal of ["work", "capture", "refresh", "remove"])
      for (const state of ["absent", "partial", "settingUp", "ready", "moving"])
        for (const folder of ["confirmed", "missing", "empty", "foreign"]) {
          const action = decideWorktree(goal, { state }, folder);
          assert.equal(action === "capture", goal !== "work" && state === "ready" && folder === "confirmed");
          if (folder === "foreign" && (state === "ready" || state === "moving"))
            assert.match(action, /reportLost|none/);
        }
  });
});
