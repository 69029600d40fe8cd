import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { contentsOf, eachInWorkshop, lines, replace } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("a capture", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
  });

  function assertPatchGivesWorktree(work) {
    shop.git("apply", work.view.patchPath);
    assert.deepEqual(contentsOf(shop.root), contentsOf(work.path));
  }

  it("holds commits, staged, unstaged and new files, deletions, renames, modes and links", async () => {
    shop.commit({
      "b.txt": lines("b"),
      "gone.txt": "x",
      "old.txt": lines("old"),
      "run.sh": "true\n",
      swap: "file",
    });
    const work = await shop.handoff(`
      echo half > committed.txt; git add .; git commit -m Half
      echo staged >> a.txt; git add a.txt; echo more >> a.txt; echo unstaged >> b.txt
      rm gone.txt swap; mv old.txt new.txt; chmod +x run.sh; ln -s a.txt link
      mkdir swap; touch swap/empty; echo odd > ':odd "name"'`);

    assertPatchGivesWorktree(work);
    assert.equal(work.view.changes.files, 10);
    assert.equal(shop.git("rev-parse", `refs/${work.worktree.branch}/1`), work.worktree.captures[0].commit);
  });

  it("holds a large binary, Latin-1 text and CRLF, byte for byte", async () => {
    const work = await shop.handoff({
      "image.png": Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n\0", "latin1"), randomBytes(3 << 20)]),
      "latin.txt": Buffer.from("caf\xe9\n", "latin1"),
      "dos.bat": "one \r\ntwo",
    });
    assertPatchGivesWorktree(work);
  });

  it("is neither changed nor blocked by the user's configuration and hooks", async () => {
    const hooks = ["post-checkout", "pre-commit", "reference-transaction", "post-index-change"];
    for (const hook of hooks) {
      writeFiles(shop.home, { [`hooks/${hook}`]: `#!/bin/sh\ntouch ${shop.home}/ran; exit 1\n` });
      chmodSync(join(shop.home, "hooks", hook), 0o755);
    }
    writeFiles(shop.home, {
      "git/attributes": "* text=auto diff=shout\n",
      ".gitconfig": `[core]\nhooksPath = ${shop.home}/hooks\nautocrlf = true\nsafecrlf = true\nfileMode = false
        [diff]\nexternal = false\nnoprefix = true\ncontext = 0\n[diff "shout"]\ntextconv = false
        [color]\nui = always\n[commit]\ngpgSign = true\n[apply]\nwhitespace = error\n[user]\nuseConfigOnly = true
        [status]\nshowUntrackedFiles = no\n`,
    });
    const work = await shop.handoff(
      `${replace("a.txt", "a5", "'five '")}; printf 'x\\r\\n' > dos.bat; chmod +x dos.bat`,
    );

    assert.equal(existsSync(join(shop.home, "ran")), false);
    assert.match(readFileSync(work.view.patchPath, "utf8"), /^--- a\/a\.txt.*^ a4\n-a5\n\+five $/ms);
    writeFiles(shop.home, { ".gitconfig": "", "git/attributes": "" });
    assertPatchGivesWorktree(work);
  });

  it("sees an edit that the index was told to overlook, and does not mind a stale lock", async () => {
    const work = await shop.handoff(`
      git update-index --assume-unchanged a.txt; echo hidden >> a.txt; touch "$(git rev-parse --git-dir)/index.lock"`);
    assert.deepEqual(work.files, ["a.txt"]);
  });

  it("names a new file that only the user's own ignore rules keep out", async () => {
    writeFiles(shop.home, { "git/ignore": "*.local\n" });
    const work = await shop.handoff({ "notes.local": "x", "b.txt": "b" });

    assert.deepEqual(
      [work.files, work.view.notes],
      [["b.txt"], ["Your own ignore rules keep notes.local out of the patch."]],
    );
  });

  it("reports work in a nested repository or a submodule, and its worktree outlasts an apply", async () => {
    shop.sh(`git init ../library; git -C ../library commit --allow-empty -m One
      git -c protocol.file.allow=always submodule add ../library; git commit -m Library`);
    const work = await shop.handoff(`
      git -c protocol.file.allow=always submodule update --init; echo work > library/work.txt
      git init nested; echo work > nested/work.txt; echo b > b.txt`);

    assert.deepEqual(work.files, ["b.txt"]);
    assert.match(work.view.notes[0], /cannot carry the work in library, nested/);

    await shop.apply(work);
    await work.manager.release();
    assert.ok(existsSync(join(work.path, "nested", "work.txt")));
  });

  it("that git cannot make is an error that quotes git, and never an empty patch", async () => {
    const work = await shop.handoff(`echo b > b.txt; echo garbage > "$(git rev-parse --git-dir)/index"`);
    await work.manager.release();

    assert.deepEqual(
      [work.view.state, work.view.patchPath, existsSync(work.path)],
      ["attention", undefined, true],
    );
    assert.match(work.view.notes[0], /The capture failed: git \S+ failed in .*index file/);
    await assert.rejects(shop.apply(work), { code: "git_failed" });
  });
});
