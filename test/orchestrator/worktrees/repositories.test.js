import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onPath, tools } from "../../../scripts/toolchain.js";
import { Git } from "../../../src/orchestrator/git/git.ts";
import { fileSize, handoffFiles, readFileVersion } from "../../../src/orchestrator/handoffs/review.ts";
import { eachInWorkshop } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("a worktree of a repository with", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
  });

  const read = ({ path }, name) => readFileSync(join(path, name), "utf8");
  const reviewedContent = async ({ address, handoff }) => {
    const [{ path, after: object }] = await handoffFiles(shop.services, shop.runs, {
      ...address,
      against: "base",
    });
    const content = await readFileVersion(handoff, { path, object });
    if (path.endsWith(".bin")) assert.equal(await fileSize(handoff, { path, object }), content.length);
    return content.toString();
  };
  const addSubmodule = (name) =>
    `git -c protocol.file.allow=always submodule add -q ${shop.home}/${name} ${name}`;

  it("submodules has them at the recorded commits, from the checkout's copies, and they are not the child's work", async () => {
    shop.sh(
      `for name in inner lib; do git init -q $name; (cd $name; echo 1 > v; git add .; git commit -qm 1); done
       cd lib; ${addSubmodule("inner")}; git commit -qm inner`,
      shop.home,
    );
    shop.sh(`${addSubmodule("lib")}; git -c protocol.file.allow=always submodule update -q --init --recursive
      cd lib; git switch -q --detach; echo 2 > v; git commit -qam 2; cd ..; git commit -qam lib; rm -rf ../lib ../inner`);

    const work = await shop.allocate();
    assert.deepEqual([read(work, "lib/v"), read(work, "lib/inner/v")], ["2\n", "1\n"]);
    assert.equal(work.sh("git -C lib remote get-url origin"), `${shop.home}/lib`);

    shop.sh("cd lib; echo 3 > v; git commit -qam 3; cd ..; git commit -qam bump");
    work.sh("echo own > own; git add own; git commit -qm own; git rebase main");
    await work.finish();
    assert.deepEqual(work.files, ["own"]);

    await shop.apply(work);
    await work.manager.release();
    assert.equal(existsSync(work.path), false);
  });

  it("git-crypt has the files in clear, and its patch does not", async function () {
    if (!onPath("git-crypt")) this.skip();
    shop.sh("git-crypt init");
    shop.commit({ ".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "a.key": "old secret\n" });

    const work = await shop.handoff("grep -q 'old secret' a.key; echo new secret > a.key");
    assert.doesNotMatch(readFileSync(work.view.patchPath, "utf8"), /secret/);
    assert.equal(await reviewedContent(work), "new secret\n");
    await shop.apply(work);
    assert.equal(shop.read("a.key"), "new secret\n");
  });

  it("LFS has the real files, and so has the checkout after an apply", async function () {
    if (!onPath("git-lfs")) this.skip();
    shop.sh("git lfs install --local; git lfs track '*.bin'");
    shop.commit({ "a.bin": "old content\n" });

    const work = await shop.handoff("grep -q 'old content' a.bin; echo new content > a.bin", {
      trusted: true,
    });
    assert.equal(await reviewedContent(work), "new content\n");
    assert.match(readFileSync(work.view.patchPath, "utf8"), /^\+oid sha256/m);
    await shop.apply(work);
    assert.equal(shop.read("a.bin"), "new content\n");
  });

  it("a post-checkout hook is prepared by it, if the project is trusted", async () => {
    writeFiles(shop.root, { ".git/hooks/post-checkout": '#!/bin/sh\necho "$@" > made-by-hook\n' });
    shop.sh("chmod +x .git/hooks/post-checkout");

    const trusted = await shop.handoff("echo own > own", { trusted: true });
    assert.equal(read(trusted, "made-by-hook"), `${"0".repeat(40)} ${shop.git("rev-parse", "HEAD")} 1\n`);
    assert.deepEqual(trusted.files, ["own"]);

    const untrusted = await shop.allocate();
    assert.equal(existsSync(join(untrusted.path, "made-by-hook")), false);
    assert.match(untrusted.run.state.notices.join(), /post-checkout hook did not run/);
  });

  it("hooks in git's configuration runs none of them in a capture or an apply", async function () {
    const recent = join(tools, "recent-git", "bin");
    if (!existsSync(recent)) this.skip();
    process.env.PATH = `${recent}:${process.env.PATH}`;
    shop.git("config", "hook.spy.command", `touch ${shop.home}/ran; true`);
    for (const event of ["reference-transaction", "post-index-change"])
      shop.git("config", "--add", "hook.spy.event", event);

    await shop.apply(await shop.handoff({ own: "own" }));
    assert.equal(existsSync(join(shop.home, "ran")), false);
    shop.git("branch", "proof");
    assert.equal(existsSync(join(shop.home, "ran")), true);
  });

  it("a partial clone fetches through the user's ssh command, and no variable redirects git", async () => {
    shop.sh(
      "git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true; git switch -qc other; echo far > far.txt; git add .; git commit -qm far; git switch -q main",
    );
    writeFiles(shop.home, { ssh: 'for last; do :; done; exec sh -c "$last"' });
    // A git that has lost the variable must fail, and not start the real ssh.
    shop.git("config", "--global", "core.sshCommand", "false");
    Object.assign(process.env, { GIT_SSH_COMMAND: `sh ${shop.home}/ssh`, GIT_SSH_VARIANT: "simple" });
    shop.sh(`git clone -q --filter=blob:none localhost:${shop.root} partial`, shop.home);

    const work = await shop.allocate({ source: join(shop.home, "partial"), baseRef: "origin/other" });
    assert.equal(read(work, "far.txt"), "far\n");

    const env = {
      ...process.env,
      GIT_DIR: "/nowhere",
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: "safe.directory",
      GIT_CONFIG_VALUE_0: "*",
    };
    const git = new Git({ cwd: shop.root, env });
    assert.equal(await git.line("config", "safe.directory"), "*");
    assert.equal(await git.line("rev-parse", "--absolute-git-dir"), join(shop.root, ".git"));
  });

  it("a sparse checkout is as sparse, and its patch deletes nothing that is left out", async () => {
    shop.commit({ "in/a": "a", "out/b": "b" });
    shop.git("sparse-checkout", "set", "in");

    const work = await shop.handoff("test ! -e out; echo own > in/own");
    assert.deepEqual((await shop.apply(work)).files, ["in/own"]);
  });
});
