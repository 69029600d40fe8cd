import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describeApply } from "../../../src/format/handoffs.ts";
import { handoffFiles } from "../../../src/orchestrator/handoffs/review.ts";
import { sendConflict } from "../../../src/orchestrator/runs/feedback.ts";
import { contentsOf, eachInWorkshop, lines, replace, withGitFailure } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("what the user gets of a handoff", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
  });

  const edit = (from, to) => replace("a.txt", from, to);
  const history = (name) => shop.git("log", "--format=%an: %s", "--name-only", `main..${name}`).split(/\n+/);
  const failWriteTree = (act) => withGitFailure({ fails: ([command]) => command === "write-tree" }, act);
  const review = (work) =>
    handoffFiles(shop.services, shop.runs, { ...work.address, against: "base", isFresh: true });

  describe("on a branch", () => {
    it("is one commit for each revision, without what the child committed and then removed", async () => {
      const work = await shop.handoff(
        "echo key > leak; git add .; git commit -m Oops; git rm -q leak; echo b > b.txt",
      );
      const first = await work.branch("feature");
      assert.deepEqual([history("feature"), await work.branch("feature")], [["Test: a", "b.txt"], first]);

      await work.revise("echo c > c.txt");
      await work.branch("feature");
      assert.deepEqual(history("feature"), ["Test: a", "c.txt", "Test: a", "b.txt"]);
      await work.branch("earlier", { revision: 1 });
      assert.deepEqual(history("earlier"), ["Test: a", "b.txt"]);
    });

    it("has none of the user's uncommitted files or lines, with or without the child's commits", async () => {
      shop.sh(`echo mine > private.txt; ${edit("a9", "unfinished")}`);
      const work = await shop.handoff(`${edit("a1", "child")}; git commit -qam Half; echo b > b.txt`, {
        snapshot: true,
      });

      await work.branch("one");
      await work.branch("all", { keepCommits: true });
      assert.deepEqual(
        [history("one"), history("all")],
        [
          ["Test: a", "a.txt", "b.txt"],
          ["Test: a", "b.txt", "Test: Half", "a.txt"],
        ],
      );
      assert.equal(`${shop.git("show", "all:a.txt")}\n`, lines("a").replace("a1", "child"));
    });

    it("keeps only the first-parent commits of a child that merged a branch of its own", async () => {
      shop.sh("echo mine > private.txt");
      const side =
        "git switch -qc side; touch s; git add .; git commit -qm Side; git switch -q --detach HEAD~";
      const script = `${side}; touch b; git add .; git commit -qm Own; git merge side -m Join`;
      await (await shop.handoff(script, { snapshot: true })).branch("all", { keepCommits: true });
      assert.deepEqual(history("all"), ["Test: Join", "s", "Test: Own", "b"]);
    });

    it("has no private file after a conflict was resolved", async () => {
      const work = await shop.handoff(edit("a1", "child"));
      shop.sh(`${edit("a1", "user")}; git commit -qam Mine; echo mine > private.txt`);
      await sendConflict(shop.services, work);
      await work.revise("git show HEAD:a.txt | sed s/user/both/ > a.txt");

      await work.branch("feature");
      assert.deepEqual(history("feature"), ["Test: a", "a.txt"]);
    });

    it("never has the commit of a snapshot, or those of a private branch, and never reverts its own base", async () => {
      shop.sh("git branch old; echo b > b.txt; git add .; git commit -qm Newer; echo mine > private.txt");
      const script =
        "git rm -q private.txt; echo c > c.txt; git add .; git commit -qm Own; git reset -q main; git reset -q ORIG_HEAD";
      await assert.rejects(
        (await shop.handoff(script, { snapshot: true })).branch("all", { keepCommits: true }),
        /cannot be kept/,
      );

      const work = await shop.handoff(`${edit("a1", "child")}; git commit -qam Own`, { baseRef: "HEAD" });
      await work.branch("feature");
      await work.revise("git rebase --onto old main");
      await assert.rejects(work.branch("feature"), /would revert them/);

      const other = await shop.handoff(edit("a1", "child"), { baseRef: "HEAD" });
      shop.sh(`git switch -qc secret; ${edit("a1", "user")}; git add .; git commit -qm Secret`);
      await sendConflict(shop.services, other);
      await other.revise("git show HEAD:a.txt | sed s/user/both/ > a.txt");
      await assert.rejects(other.branch("public"), { code: "needs_uncommitted" });
    });

    it("is refused where the child's changes build on uncommitted edits", async () => {
      writeFiles(shop.root, { "draft.txt": lines("d") });
      for (const script of [replace("draft.txt", "d1", "child"), "mv draft.txt moved.txt"])
        await assert.rejects((await shop.handoff(script, { snapshot: true })).branch("feature"), {
          code: "needs_uncommitted",
        });
      assert.equal(shop.git("branch", "--list", "feature"), "");
    });
  });

  it("never silently lacks an edit that they made in the worktree", async () => {
    const work = await shop.handoff("echo b > b.txt");
    for (const [name, act] of [
      ["c.txt", () => work.branch("feature")],
      ["d.txt", () => shop.apply(work)],
    ]) {
      work.sh(`echo edit > ${name}`);
      await assert.rejects(act(), { code: "handoff_changed", message: new RegExp(name) });
      await act();
    }
    assert.deepEqual(Object.keys(contentsOf(shop.root)), ["a.txt", "b.txt", "c.txt", "d.txt"]);
  });

  it("never gets an unseen edit by way of a capture that failed", async () => {
    const work = await shop.handoff("echo b > b.txt");
    work.sh("echo mine > notes");
    await assert.rejects(failWriteTree(() => work.branch("feature")));
    await assert.rejects(work.branch("feature"), { code: "handoff_changed" });
  });

  it("keeps a worktree whose move is unfinished, and understands one that version 0.1.0 moved", async () => {
    const work = await shop.handoff(edit("a1", "child"));
    shop.sh(`${edit("a1", "user")}; git commit -qam Mine`);
    await work.startMove();
    await shop.apply(work, { markers: true });
    await work.manager.release();
    assert.deepEqual([existsSync(work.path), work.view.notes.length], [true, 2]);

    // That version did not clear the reflog.
    const reflog = join(shop.root, ".git", "worktrees", basename(work.path), "logs", "HEAD");
    const earlier = readFileSync(reflog, "utf8");
    await work.revise("true");
    const [from, to] = [earlier.split(" ")[1], work.worktree.base];
    writeFileSync(reflog, `${earlier}${from} ${to} Pi Lanes <pi-lanes@localhost> 1798761600 +0000\n`);
    await work.revise("git show HEAD:a.txt | sed s/user/both/ > a.txt");
    assert.equal(work.view.baseCommit, shop.git("rev-parse", "HEAD"));
    assert.equal(work.view.state, "ready");
  });

  it("is the revision that they name", async () => {
    const work = await shop.handoff("echo b > b.txt");
    await work.revise("echo c > c.txt");

    assert.deepEqual(
      [(await shop.apply(work, { revision: 1 })).files, work.view.state],
      [["b.txt"], "ready"],
    );
    await assert.rejects(shop.apply(work, { revision: 3 }), /no revision 3/);
  });

  it("is not captured against a base that the worktree never reached, and the move can be finished later", async () => {
    shop.commit({ ".gitattributes": "*.dat filter=broken\n" });
    const work = await shop.handoff(edit("a1", "child"));
    shop.sh(`${edit("a1", "user")}; echo new > new.txt; echo data > z.dat; git add .; git commit -qm Mine`);
    shop.sh(
      "git config filter.broken.clean cat; git config filter.broken.smudge false; git config filter.broken.required true",
    );
    const before = contentsOf(shop.root);

    await sendConflict(shop.services, work);
    await assert.rejects(work.revise("true"), /Cannot merge the checkout into the worktree/);
    await work.finish();
    for (const _ of [1, 2])
      assert.deepEqual(
        (await review(work)).map(({ path }) => path),
        ["a.txt"],
      );
    assert.deepEqual([(await shop.apply(work)).error.code, contentsOf(shop.root)], ["conflict", before]);

    shop.git("config", "filter.broken.smudge", "cat");
    await work.revise(
      "test $(grep -c '^<<<<<<<' a.txt) = 1; test -e z.dat; git show HEAD:a.txt | sed s/user/both/ > a.txt",
    );
    assert.deepEqual((await shop.apply(work)).files, ["a.txt"]);
  });

  it("can be sent back when its child has left conflict markers", async () => {
    const work = await shop.handoff(edit("a1", "child"));
    shop.sh(edit("a1", "user"));
    await sendConflict(shop.services, work);
    await work.revise("true");
    await assert.rejects(work.branch("feature"), /conflict markers/);

    await sendConflict(shop.services, work);
    assert.match(work.child.prompt.text, /still have conflict markers:\n\n- a\.txt/);
    await work.revise("test $(grep -c '^<<<<<<<' a.txt) = 1");
  });

  it("is captured again when a capture has failed", async () => {
    for (const act of [(work) => shop.apply(work), (work) => work.branch("feature"), review]) {
      const work = await shop.allocate({ baseRef: "HEAD" });
      work.sh("echo b > b.txt");
      await failWriteTree(() => work.finish());
      assert.equal(work.view.state, "attention");

      await act(work);
      assert.deepEqual(work.files, ["b.txt"]);
    }
  });

  describe("can be undone", () => {
    it("after it was applied twice", async () => {
      const work = await shop.handoff("echo b > b.txt");
      await shop.apply(work);
      assert.match(describeApply(await shop.apply(work))[0], /^Already applied/);

      await shop.undo();
      assert.deepEqual([existsSync(join(shop.root, "b.txt")), work.view.state], [false, "ready"]);
    });

    it("after they have committed it only if they insist", async () => {
      await shop.apply(await shop.handoff("echo b > b.txt"));
      shop.sh("git commit -q --allow-empty -m Unrelated");
      await shop.undo();

      await shop.apply(await shop.handoff("echo b > b.txt"));
      shop.commit({});
      shop.commit({ "c.txt": "c" });
      await assert.rejects(shop.undo(), { code: "confirmation_needed", message: /committed b\.txt/ });
      await shop.undo({ force: true });
      assert.equal(shop.git("status", "--porcelain"), " D b.txt");
    });

    it("or skipped, once the rest of it has been sent back", async () => {
      const [earlier, work] = [
        await shop.handoff("echo e > e.txt"),
        await shop.handoff(`echo b > b.txt; ${edit("a1", "child")}`),
      ];
      await shop.apply(earlier);
      await shop.apply(work, { files: ["b.txt"] });
      shop.sh(edit("a1", "user"));
      await sendConflict(shop.services, work);

      await assert.rejects(shop.undo(), { code: "confirmation_needed", message: /sent back.*b\.txt/ });
      assert.equal((await shop.undo({ skip: true })).state, "kept");
      await shop.undo();
      assert.deepEqual(Object.keys(contentsOf(shop.root)), ["a.txt", "b.txt"]);
    });

    it("with the mode of a folder that it removed", async () => {
      shop.commit({ "keys/old/a": "a" });
      shop.sh("chmod 700 keys; chmod 750 keys/old");
      await shop.apply(await shop.handoff("rm -r keys"));
      await shop.undo();
      assert.deepEqual(
        ["keys", "keys/old"].map((name) => statSync(join(shop.root, name)).mode & 0o777),
        [0o700, 0o750],
      );
    });
  });
});
