import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { eachInWorkshop } from "../../support/workshop.js";

describe("a worktree that holds the user's uncommitted files", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
    shop.sh("echo mine > private");
  });

  const published = () => shop.git("log", "--format=", "--name-only", "--branches", "--tags");

  it("puts them on no branch, whether it started from a snapshot or was merged onto the checkout", async () => {
    const fromSnapshot = await shop.handoff("echo 1 > one; git add .; git commit -qm one", {
      snapshot: true,
    });
    const moved = await shop.handoff("echo 2 > two; git add .; git commit -qm two", { baseRef: "HEAD" });
    await moved.startMove();
    await moved.revise("test -e private; echo 3 > three; git add .; git commit -qm three");

    assert.equal(published(), "a.txt");
    assert.deepEqual([fromSnapshot.files, moved.files], [["one"], ["three", "two"]]);
    assert.deepEqual([fromSnapshot.view.branch, moved.view.branch], [undefined, undefined]);
  });

  it("lets its child make no branch or tag, and do everything else", async () => {
    const work = await shop.allocate({ snapshot: true });
    const refused = [
      ...[
        "checkout -b x",
        "checkout --orphan x",
        "checkout -qB x",
        "switch -c x",
        "switch --create=x",
        "-C . branch x",
      ],
      ...["branch -f x HEAD", "tag v1", "tag -a v1 -m v1", "worktree add ../x", "stash branch x"],
    ];
    for (const command of refused)
      await assert.rejects(
        work.shAsChild(`git ${command}`),
        /Keep working and committing on the detached HEAD/,
      );

    await work.shAsChild(`git branch; git branch -vv; git branch --list 'ma*'; git branch --contains main; git tag -l 'v*'
      git tag --sort version:refname; git worktree list; git checkout -- a.txt; git checkout main -- a.txt; git log -1 --branches
      git init -q ../other; cd ../other; git commit -q --allow-empty -m first; git switch -qc fine`);
    assert.equal(published(), "a.txt");
  });

  it("never takes a reset that drops them for the child's work, even where git logs no reset", async () => {
    const work = await shop.handoff("git reset -q --soft HEAD~; echo 1 > one", { snapshot: true });
    await shop.apply(work);
    await work.manager.release();

    await work.revise("git reset -q --hard main; echo 2 > two");
    assert.deepEqual(work.files, ["two"]);
  });

  it("keeps the commits of a child whose folder is lost before any capture", async () => {
    const work = await shop.allocate({ snapshot: true });
    work.sh("echo 1 > one; git add .; git commit -qm one");
    rmSync(work.path, { recursive: true });

    await work.revise("echo 2 > two");
    assert.deepEqual(work.files, ["one", "two"]);
  });
});
