import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { moveWorktree } from "../../../src/orchestrator/adapters/workspaces/move.ts";
import { Git } from "../../../src/orchestrator/git/git.ts";
import { sendConflict } from "../../../src/orchestrator/runs/feedback.ts";
import { contentsOf, eachInWorkshop, lines, replace } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("an apply", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
  });

  const edit = (from, to) => replace("a.txt", from, to);

  it("merges after the branch has moved, beside staged and unstaged edits, and leaves the index as it was", async () => {
    const work = await shop.handoff(`${edit("a1", "child")}; echo b > b.txt`);
    shop.sh(
      `${edit("a9", "committed")}; git commit -am Moved; ${edit("a5", "staged")}; git add .; ${edit("a7", "unstaged")}; chmod 600 a.txt`,
    );
    const state = () => [readFileSync(join(shop.root, ".git", "index")), shop.git("rev-parse", "HEAD")];
    const before = state();

    const { files, branch } = await shop.apply(work);
    assert.deepEqual([files, branch, work.view.state], [["a.txt", "b.txt"], "main", "applied"]);
    assert.match(shop.read("a.txt"), /^child\n.*staged\n.*unstaged\n.*committed\n$/s);
    assert.equal(statSync(join(shop.root, "a.txt")).mode & 0o777, 0o600);
    assert.deepEqual(state(), before);
  });

  it("marks a conflict that is sent back once, though a host died between merging and recording that", async () => {
    const work = await shop.handoff(edit("a1", "child"));
    shop.sh(`${edit("a1", "user")}; git commit -am Moved`);
    const move = () =>
      moveWorktree(new Git({ cwd: shop.root }), work.worktree, shop.git("rev-parse", "HEAD"));
    await move();
    await move();

    assert.equal(readFileSync(join(work.worktree.path, "a.txt"), "utf8").match(/^<<<<<<< /gm).length, 1);
  });

  it("marks a conflict though a git was killed while it labelled the sides of another", async () => {
    const work = await shop.handoff(edit("a1", "child"));
    shop.sh(edit("a1", "user"));
    writeFiles(shop.root, { ".git/refs/pi-lanes/checkout.lock": "" });

    await sendConflict(shop.services, work);
    await work.revise("grep '^<<<<<<< pi-lanes/checkout' a.txt");
    assert.equal(shop.git("for-each-ref", "refs/pi-lanes/checkout", "refs/pi-lanes/handoff"), "");
  });

  it("follows a file that the user has renamed", async () => {
    const work = await shop.handoff(edit("a1", "child"));
    shop.sh("git mv a.txt renamed.txt; git commit -m Rename");

    assert.deepEqual((await shop.apply(work)).files, ["renamed.txt"]);
  });

  it("writes the line endings that the checkout is set up for, and an undo restores the old ones", async () => {
    shop.git("config", "core.autocrlf", "true");
    await shop.apply(await shop.handoff(edit("a1", "child")));
    assert.match(shop.read("a.txt"), /^child\r\na2\r\n/);

    await shop.undo();
    assert.equal(shop.read("a.txt"), lines("a"));
  });

  it("changes nothing when the last of several conflicts, names the files, and can then leave markers", async () => {
    const works = [
      await shop.handoff({ "b.txt": "b" }),
      await shop.handoff(edit("a1", "child"), { key: "second" }),
    ];
    shop.sh(edit("a1", "user"));
    const before = contentsOf(shop.root);

    const { state, error } = await shop.apply(works);
    assert.deepEqual(
      [state, error.code, contentsOf(shop.root), works[0].view.state],
      ["refused", "conflict", before, "ready"],
    );
    assert.match(error.message, /second conflicts .* in a\.txt/);

    await shop.apply(works, { markers: true });
    assert.match(shop.read("a.txt"), /^<{7} pi-lanes\/checkout\nuser\n={7}\nchild\n>{7} pi-lanes\/handoff\n/);
    assert.doesNotMatch(shop.git("for-each-ref"), /pi-lanes\/(checkout|handoff)/);
  });

  const obstacles = {
    "an untracked file": ["mkdir z; echo mine > z/new.txt", /conflicts/],
    "an ignored file": ["echo z > .git/info/exclude; mkdir z; echo mine > z/new.txt", /conflicts/],
    "a link to another folder": ["mkdir ../outside; ln -s ../outside z", /conflicts/],
    "a folder of untracked files": [
      "mkdir -p z/new.txt; echo mine > z/new.txt/inner",
      /Cannot write.*Nothing was changed/,
    ],
  };

  for (const [obstacle, [script, message]] of Object.entries(obstacles)) {
    it(`changes nothing when ${obstacle} is in the way`, async () => {
      const work = await shop.handoff(
        `${edit("a1", "child")}; mkdir y z; echo new > y/new.txt; echo new > z/new.txt`,
      );
      shop.sh(script);
      const before = contentsOf(shop.root);

      assert.match((await shop.apply(work)).error.message, message);
      assert.deepEqual(
        [contentsOf(shop.root), existsSync(join(shop.home, "outside", "new.txt"))],
        [before, false],
      );
    });
  }

  it("takes chosen files, a renamed one under both names, and is whole once the rest has followed", async () => {
    const work = await shop.handoff("mv a.txt moved.txt; echo b > b.txt");
    await assert.rejects(
      shop.apply(work, { files: ["b.text"] }),
      /does not change b\.text\. Did you mean "b\.txt"/,
    );

    assert.deepEqual((await shop.apply(work, { files: ["moved.txt"] })).files, ["a.txt", "moved.txt"]);
    assert.deepEqual([work.view.state, existsSync(join(shop.root, "b.txt"))], ["ready", false]);

    await shop.apply(work, { files: ["b.txt"] });
    assert.equal(work.view.state, "applied");
  });

  it("of a revision merges only what has changed since the one that was applied", async () => {
    const work = await shop.handoff(`${edit("a1", "draft")}; echo b > b.txt; echo c > c.txt`);
    await shop.apply(work);
    shop.sh("rm c.txt");

    await work.revise(`${edit("draft", "final")}; rm b.txt`);
    await shop.apply(work);
    assert.deepEqual(contentsOf(shop.root), contentsOf(work.path));
  });

  it("is made again in full after a reset, though the file has changed elsewhere since", async () => {
    const work = await shop.handoff(edit("a1", "child"));
    await shop.apply(work);
    shop.sh(`git checkout .; ${edit("a9", "later")}`);

    await shop.apply(await work.revise(edit("a5", "revised")));
    assert.match(shop.read("a.txt"), /^child\n.*revised\n.*later\n$/s);
  });

  it("runs the filters that the handoff itself sets up", async () => {
    shop.commit({ ".gitattributes": "" });
    for (const way of ["clean", "smudge"]) shop.git("config", `filter.rot.${way}`, "tr a-z n-za-m");

    await shop.apply(await shop.handoff({ ".gitattributes": "*.dat filter=rot\n", "x.dat": "hello" }));
    assert.equal(shop.read("x.dat"), "hello");
  });

  it("keeps the child's side of a binary conflict, with markers and when it is sent back", async () => {
    shop.commit({ "i.png": "\0base" });
    const work = await shop.handoff({ "i.png": "\0child", "b.txt": "b" });
    shop.commit({ "i.png": "\0user" });

    const { files, steps } = await shop.apply(work, { markers: true });
    assert.deepEqual([files, shop.read("i.png"), work.view.state], [["b.txt"], "\0user", "ready"]);
    assert.match(steps[0].reason, /i\.png cannot hold conflict markers/);

    await sendConflict(shop.services, work);
    await work.revise("true");
    await assert.rejects(shop.undo(), /has been sent back since/);
    await shop.apply(work);
    assert.equal(shop.read("i.png"), "\0child");
  });

  it("says when two handoffs conflict with each other and not with the checkout", async () => {
    const works = [await shop.handoff(edit("a1", "one")), await shop.handoff(edit("a1", "two"))];
    assert.match((await shop.apply(works)).error.message, /with a handoff before it.*Apply the others first/);
  });

  it("after a conflict was sent back, keeps forced files and does not take the user's commit for set-up's", async () => {
    shop.commit({ lock: "v1", ".gitignore": "*.log" });
    shop.configure({ worktree: { setup: "printf v2 > lock; touch generated" } });
    const work = await shop.handoff(`${edit("a1", "child")}; touch fixture.log; git add --force fixture.log`);
    shop.commit({ lock: "v2", "a.txt": "user\n" });

    await sendConflict(shop.services, work);
    shop.git("gc", "--quiet", "--prune=now");
    await work.revise("echo both > a.txt; test -e generated");
    assert.deepEqual(work.files, ["a.txt", "fixture.log"]);
  });

  it("happens once, however often it is asked for", async () => {
    const work = await shop.handoff({ "b.txt": "b" });
    const id = "0123456789ab";
    await Promise.all([shop.apply(work, { id }), shop.apply(work, { id })]);
    shop.open();
    assert.deepEqual((await shop.apply(work, { id })).files, ["b.txt"]);

    await shop.undo();
    await assert.rejects(shop.undo(), /no apply to undo/);
  });

  it("is undone around later edits, in turn, and not at all where an edit would be lost", async () => {
    const works = [await shop.handoff(edit("a1", "child")), await shop.handoff({ "b.txt": "b" })];
    for (const work of works) await shop.apply(work);
    shop.sh(`${edit("a9", "later")}; echo mine > b.txt`);

    await assert.rejects(shop.undo(), /edits made to b\.txt since the apply would be lost/);
    writeFiles(shop.root, { "b.txt": "b" });
    await shop.undo();
    await shop.undo();

    assert.deepEqual(contentsOf(shop.root), { "a.txt": `644 ${lines("a").replace("a9", "later")}` });
    for (const { view } of works) assert.equal(view.state, "ready");
  });

  describe("that a crash interrupted", () => {
    /** Puts the checkout and the journal as they are between the writes of two files. */
    async function halfApply() {
      const work = await shop.handoff(`${edit("a1", "child")}; echo b > b.txt; echo c > c.txt`);
      const { id } = await shop.apply(work);
      shop.journal.saveApply({ ...shop.journal.apply(id), state: "writing" });
      work.run.record({ type: "handoff.unapplied", key: "a", apply: id });
      shop.sh("rm b.txt c.txt");
      return { work, id };
    }

    it("is finished by the next host", async () => {
      const { work, id } = await halfApply();
      shop.open();

      assert.equal((await shop.apply(work, { id })).state, "applied");
      assert.deepEqual([contentsOf(shop.root), work.view.state], [contentsOf(work.path), "applied"]);
    });

    it("is rolled back if the user has since written one of its files", async () => {
      const { work, id } = await halfApply();
      writeFiles(shop.root, { "b.txt": "b\n", "c.txt": "mine" });
      shop.open();

      assert.match((await shop.apply(work, { id })).error.message, /interrupted, and c\.txt changed/);
      assert.deepEqual(contentsOf(shop.root), { "a.txt": `644 ${lines("a")}`, "c.txt": "644 mine" });
    });
  });

  it("succeeds once the child has resolved the conflict that was sent back, and not before", async () => {
    const work = await shop.handoff(`${edit("a1", "child")}; echo b > b.txt`);
    await assert.rejects(sendConflict(shop.services, work), /has no conflict/);
    shop.sh(`${edit("a1", "user")}; echo mine > mine.txt`);

    await sendConflict(shop.services, work);
    assert.match(work.child.prompt.text, /^- a\.txt$/m);
    await work.revise("grep '^<<<<<<<' a.txt; test -e mine.txt");
    await assert.rejects(shop.apply(work), /a\.txt still has conflict markers/);

    await work.revise("grep -v -e '^[<=>]' -e user a.txt | sed s/child/both/ > c; mv c a.txt");
    assert.deepEqual([work.files, work.view.isRevised], [["a.txt", "b.txt"], true]);
    await shop.apply(work);
    assert.deepEqual(contentsOf(shop.root), contentsOf(work.path));
  });
});
