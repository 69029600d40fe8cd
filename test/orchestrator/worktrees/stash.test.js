import assert from "node:assert/strict";
import { readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { ownStashes } from "../../../src/orchestrator/adapters/workspaces/stash.ts";
import { gitEnvironment } from "../../../src/orchestrator/git/environment.ts";
import { portableEnvironment } from "../../../src/platform/environment.ts";
import { sourceMarker } from "../../../src/platform/project.ts";
import { scratchFolder, writeFiles } from "../../support/world.js";

describe("a worktree's own stash", () => {
  let home;
  let env;
  let usersStash;

  /** Runs a script as a command in that folder would be run, and stops at its first failure. */
  const shell = async (folder, script) => {
    const cwd = join(home, folder);
    const options = { cwd, env: { ...env, ...(await gitEnvironment(env, cwd)) }, extendEnv: false };
    return (await execa("sh", ["-ec", script], options)).stdout;
  };
  const stashesOf = (name) =>
    ownStashes({ commonDirectory: join(home, "checkout", ".git"), path: join(home, name) });

  beforeEach(async () => {
    home = join(scratchFolder(), "it's a $home");
    env = { HOME: home, PATH: process.env.PATH };
    writeFiles(home, {
      ".gitconfig": "[user]\nname = Test\nemail = test@localhost\n",
      "checkout/a": "first\n",
      "checkout/sub/b": "first\n",
    });
    usersStash = await shell(
      "checkout",
      `git init -qb main; git add .; git commit -qm First; echo private > a; git stash -q
       git worktree add -q ../one; git worktree add -q ../two
       for name in one two; do printf %s "$PWD" > .git/worktrees/$name/${sourceMarker}; done
       git stash list --format=%H`,
    );
  });

  afterEach(async () => {
    try {
      assert.equal(await shell("checkout", "git stash list --format=%H"), usersStash);
    } finally {
      rmSync(dirname(home), { recursive: true });
    }
  });

  it("starts empty, and holds nothing of a sibling's", async () => {
    await shell("two", "echo sibling > a; git stash");
    assert.equal(await shell("one", "git stash list"), "");
    for (const command of [
      "stash pop",
      "stash drop",
      "stash apply stash@{0}",
      "show stash",
      "show stash@{0}",
    ])
      await assert.rejects(shell("one", `git ${command}`));
    await shell("one", "git stash clear");

    assert.deepEqual(await stashesOf("one"), []);
    assert.equal(await shell("two", "git stash pop -q; cat a"), "sibling");
  });

  it("pushes, lists, drops and pops as git's own does", async () => {
    const listed = await shell(
      "one/sub",
      `for n in 1 2 3; do echo $n > b; echo $n > new; git stash push -qum "it's \\$n $n" -- b new; done
       git stash drop -q 1; git stash list`,
    );
    assert.equal(listed, "stash@{0}: On one: it's $n 3\nstash@{1}: On one: it's $n 1");
    assert.deepEqual(await stashesOf("one"), (await shell("one", "git stash list --format=%H")).split("\n"));

    assert.equal(await shell("one/sub", "git stash pop -q stash@{1}; cat b new"), "1\n1");
    assert.equal(
      await shell("one", "git stash clear; git stash -qu; git stash pop -q; git status -s"),
      " M sub/b\n?? sub/new",
    );
    assert.deepEqual(await stashesOf("one"), []);
    assert.ok(!readdirSync(join(home, "checkout/.git/worktrees/one")).some((name) => /view/.test(name)));
  });

  it("works on a detached HEAD, makes branches, and outlives garbage collection", async () => {
    await shell("one", "git checkout -q --detach; echo 1 > a; git stash; echo 2 > a; git stash");
    await shell("checkout", "git gc -q --prune=now");
    assert.equal(
      await shell("one", "git stash branch new 1 >&2; git branch --show-current; cat a"),
      "new\n1",
    );
    assert.equal(await shell("one", "git show stash:a; git stash list --format=%gd"), "2\nstash@{0}");
  });

  it("follows the repository's exclusions and a sparse checkout", async () => {
    const script = `echo kept >> ../checkout/.git/info/exclude; git sparse-checkout set none
      echo x > kept; echo 1 > a; git stash -qu; ls; git stash pop -q; git status -s`;
    assert.equal(await shell("one", script), "a\nkept\n M a");
  });

  it("is what options, aliases and hooks reach", async () => {
    writeFiles(home, {
      "checkout/.git/hooks/pre-commit": "#!/bin/sh\ngit stash store $(git stash create)\n",
    });
    await shell(
      "one",
      `git config alias.save "stash push"; git config alias.outside '!git stash'
       echo 1 > a; (cd /; git -c core.abbrev=9 -C "$HOME/one" --no-pager stash)
       echo 2 > a; git save
       echo 3 > a; git outside
       chmod +x ../checkout/.git/hooks/pre-commit; echo 4 > a; git commit -am "Explain stash@{0}"`,
    );
    assert.equal((await stashesOf("one")).length, 4);
    assert.equal(await shell("one", "git log -1 --format=%s"), "Explain stash@{0}");
  });

  it("is what other commands mean by its name", async () => {
    const script = `echo mine > a; git stash -q
      git show stash@{0}:a refs/stash:a; git diff --name-only HEAD..stash
      git restore --source=stash@{0} a; cat a
      echo file > stash; git add stash; git diff --cached --name-only -- stash
      git update-ref -d refs/stash; git stash list`;
    assert.equal(await shell("one", script), "mine\nmine\na\nmine\nstash");
  });

  it("takes an autostash that conflicts", async () => {
    await shell("checkout", "echo second > a; git commit -qam Second");
    await shell("one", "echo mine > a; git rebase --autostash main");
    assert.equal(await shell("one", "git show stash@{0}:a"), "mine");
  });

  it("refuses the stash in the checkout and in a sibling, and leaves other repositories alone", async () => {
    for (const command of ["cd ../checkout; git stash pop", "git -C ../two stash clear"])
      await assert.rejects(shell("one", command), /not your worktree/);

    await shell(
      "one",
      "git clone -q ../checkout ../other; cd ../other; echo 1 > a; git stash; git submodule",
    );
    assert.equal(await shell("other", "git show refs/stash:a"), "1");
  });

  it("is not handed on to the runs that a child starts", async () => {
    const childs = { ...env, ...(await gitEnvironment(env, join(home, "one"))) };
    assert.equal(portableEnvironment(childs).PATH, env.PATH);
  });
});
