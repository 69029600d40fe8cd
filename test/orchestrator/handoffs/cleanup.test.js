import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { clean } from "../../../src/orchestrator/handoffs/cleanup.ts";
import { bringBack, discard } from "../../../src/orchestrator/handoffs/decisions.ts";
import { eachInWorkshop } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("cleanup", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
    shop.commit({ ".gitignore": "*.log\ncache/\n" });
  });

  const cleanUp = (cutoff = 0) => clean(shop.services, shop.runs, cutoff);
  const refs = () => shop.git("for-each-ref", "--format=%(refname)").split("\n");

  it("removes a worktree that holds only what set-up made, and leaves no trace", async () => {
    shop.configure({ worktree: { setup: "mkdir cache; touch cache/dep generated.txt" } });
    const work = await shop.handoff("true");

    assert.deepEqual((await cleanUp()).removed, [work.path]);
    assert.deepEqual([refs(), shop.git("worktree", "list").split("\n").length], [["refs/heads/main"], 1]);
  });

  const doubts = {
    "a handoff that nobody has decided on": ["echo b > b.txt", /has not been applied or discarded/],
    "an ignored file among those that set-up made": [
      "echo found > cache/report",
      /ignored files \(cache\/report\)/,
    ],
    "a commit that is on no branch": [
      "git checkout --detach; git commit --allow-empty -m x; git checkout -",
      /on no branch/,
    ],
    "an edit in a repository that set-up made": ["echo edit > cache/dep", /ignored files \(cache\/dep\)/],
    "a file that is only in its index": ["echo b > b.txt; git add b.txt; rm b.txt", /staged changes/],
    "a lock": ["git worktree lock .", /worktree is locked/],
    "a stash": ["echo more >> a.txt; git stash", /stashed/],
  };

  for (const [doubt, [script, reason]] of Object.entries(doubts)) {
    it(`keeps a worktree with ${doubt}, however old, and says why`, async () => {
      shop.configure({ worktree: { setup: "git init cache; touch cache/dep" } });
      const work = await shop.handoff(script);
      const { kept, expired } = await cleanUp(Infinity);

      assert.deepEqual([kept.map(({ path }) => path), expired], [[work.path], 0]);
      assert.match(kept[0].reason, reason);
    });
  }

  it("keeps a worktree in which git fails, quotes git's error, and its patch stays good", async () => {
    const work = await shop.handoff({ "b.txt": "b" });
    await shop.apply(work);
    work.sh('echo garbage > "$(git rev-parse --git-dir)/index"');

    assert.match((await cleanUp()).kept[0].reason, /git \S+ failed in .*index file/);
    assert.deepEqual([work.view.state, work.files], ["applied", ["b.txt"]]);
  });

  it("leaves alone a worktree that the user moved, and a branch that they checked out", async () => {
    const [moved, tried] = [await shop.handoff("touch b"), await shop.handoff("touch c")];
    shop.sh(
      `git worktree move ${moved.path} ../mine; git worktree remove --force ${tried.path}; git switch ${tried.worktree.branch}`,
    );
    discard([moved, tried]);
    await cleanUp();

    assert.equal(shop.sh("git -C ../mine status --porcelain; git log -1 --format=%s"), "?? b\nChange");
    assert.match(moved.view.notes.join(), /moved to .*mine/);
  });

  it("keeps a worktree that was edited after its apply, and offers only the edit", async () => {
    const work = await shop.handoff({ "b.txt": "b" });
    await shop.apply(work);
    work.sh("echo mine > c.txt");

    assert.match((await cleanUp()).kept[0].reason, /edited since/);
    assert.deepEqual([work.view.state, (await shop.apply(work)).files], ["ready", ["c.txt"]]);
  });

  it("keeps a worktree while a process of its child lives, and a folder that it has no record of", async () => {
    const work = await shop.allocate();
    work.run.record({ type: "attempt.started", key: "a", ticket: "" }, { type: "attempt.ended", key: "a" });
    await work.finish();
    writeFiles(shop.store, { "worktrees/stranger/work.txt": "x" });

    const server = execa("sleep", ["600"], {
      env: { PI_LANES_OWNER: `${work.child.plan.id}.1` },
      reject: false,
    });
    const { kept } = await cleanUp().finally(() => server.kill());
    await server;
    assert.match(kept.map(({ reason }) => reason).join(), /still running,the journal has no record/);
  });

  it("touches nothing that a link in the worktree leads to, and saves the child's ignored files", async () => {
    writeFiles(shop.home, { "outside/precious": "x" });
    const work = await shop.handoff(`ln -s ${shop.home}/outside link; echo found > notes.log`);
    discard([work]);

    assert.deepEqual((await cleanUp()).removed, [work.path]);
    assert.ok(existsSync(join(shop.home, "outside", "precious")));
    assert.equal(readFileSync(join(work.view.notes[0].split(" ").at(-1), "notes.log"), "utf8"), "found\n");
  });

  it("lets a discarded handoff come back until its retention is over", async () => {
    const work = await shop.handoff({ "b.txt": "b" });
    discard([work]);
    await cleanUp();
    await assert.rejects(shop.apply(work), /Bring it back first/);

    bringBack([work]);
    assert.deepEqual([work.view.state, work.files], ["ready", ["b.txt"]]);

    discard([work]);
    const { patchPath } = work.view;
    assert.equal((await cleanUp(Infinity)).expired, 1);
    assert.deepEqual([refs(), existsSync(patchPath)], [["refs/heads/main"], false]);
    assert.throws(() => bringBack([work]), /retentionDays/);
  });

  it("finishes an expiry that was interrupted, even inside git", async () => {
    const work = await shop.handoff({ "b.txt": "b" });
    discard([work]);
    await cleanUp();
    const { patchPath } = work.view;

    work.run.record({ type: "handoff.expired", key: "a" });
    work.run.markIdle();
    writeFiles(shop.root, { [`.git/${refs().at(-1)}.lock`]: "" });
    shop.open();

    await cleanUp(Infinity);
    assert.deepEqual([refs(), existsSync(patchPath)], [["refs/heads/main"], false]);
  });

  it("removes the saved files of an apply whose expiry was interrupted", async () => {
    const { id } = await shop.apply(await shop.handoff({ "a.txt": "changed" }));
    const forgetApply = shop.journal.forgetApply.bind(shop.journal);
    shop.journal.forgetApply = (apply) => {
      forgetApply(apply);
      throw new Error("The host died here.");
    };
    await assert.rejects(shop.applies.expire(Infinity));
    assert.ok(existsSync(join(shop.store, "applies", id)));

    shop.open();
    await shop.applies.expire(0);
    assert.equal(existsSync(join(shop.store, "applies", id)), false);
  });

  it("deletes what a package manager can rebuild, and moves only the other ignored files to the store", async () => {
    shop.commit({ ".gitignore": "node_modules/\ntarget/\n*.log\n" });
    const work = await shop.handoff(
      "mkdir -p node_modules/a target/debug; touch b.txt node_modules/a/index.js target/CACHEDIR.TAG target/debug/app run.log",
    );
    discard([work]);
    await cleanUp();

    assert.deepEqual(readdirSync(work.run.layout.ignored(work.child.plan)), ["run.log"]);
    assert.equal(existsSync(work.path), false);
  });

  it("leaves a branch that was made from a handoff, with the child's commits and the user's name", async () => {
    const work = await shop.handoff("echo b > b.txt; git add .; git commit -m Half; echo c > c.txt");
    await work.branch("feature/x", { keepCommits: true });
    await assert.rejects(work.branch("main"), /already exists/);
    discard([work]);
    await cleanUp(Infinity);

    assert.equal(
      shop.git("log", "--format=%an: %s", "--name-only", "main..feature/x"),
      "Test: a\n\nc.txt\nTest: Half\n\nb.txt",
    );
    assert.equal(shop.git("status", "--porcelain", "--branch"), "## main");
  });
});
