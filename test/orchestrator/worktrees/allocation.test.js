import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { managerOf } from "../../../src/orchestrator/worktrees/manager.ts";
import { eventually, isAlive } from "../../support/processes.js";
import { contentsOf, eachInWorkshop, lines, replace } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("a worktree", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
  });

  it("starts from a named ref, and from nothing else", async () => {
    const first = shop.git("rev-parse", "HEAD");
    shop.git("tag", "--annotate", "--message", "One", "v1");
    shop.commit({ "later.txt": "x" });

    assert.equal((await shop.allocate({ baseRef: "refs/tags/v1" })).view.baseCommit, first);
    for (const baseRef of [first.slice(0, 10), "origin/none"])
      await assert.rejects(shop.allocate({ baseRef }), /is not the name of one branch or tag/);
  });

  it("starts from a snapshot without touching the index or the stash, and hands back only the child's changes", async () => {
    shop.commit({ ".gitignore": ".pi/\n" });
    shop.sh(
      "echo staged >> a.txt; git add a.txt; echo new > new.txt; mkdir -p .pi/subagents; touch .pi/subagents/x",
    );
    const index = readFileSync(join(shop.root, ".git", "index"));
    await assert.rejects(shop.allocate(), { code: "dirty_checkout", message: /a\.txt, new\.txt have/ });

    const work = await shop.handoff("cat new.txt a.txt > both.txt", { snapshot: true });
    assert.deepEqual(work.files, ["both.txt"]);
    assert.deepEqual(
      [readFileSync(join(shop.root, ".git", "index")), shop.git("stash", "list")],
      [index, ""],
    );
  });

  it("is one of many that are made at once", async () => {
    const works = await Promise.all(
      Array.from({ length: 24 }, (_, index) => shop.allocate({ key: `k${index}` })),
    );
    for (const { path } of works) assert.equal(readFileSync(join(path, "a.txt"), "utf8"), lines("a"));
  });

  it("comes from a project that is itself a linked worktree, and is applied there", async () => {
    const source = join(shop.home, "linked");
    shop.git("worktree", "add", "-b", "side", source);

    const applied = await shop.apply(await shop.handoff({ "b.txt": "b" }, { source }));
    assert.deepEqual([applied.source, applied.branch], [source, "side"]);
    assert.deepEqual(
      [existsSync(join(source, "b.txt")), existsSync(join(shop.root, "b.txt"))],
      [true, false],
    );
  });

  it("has the ignored files and the set-up that it needs, shares none, and hands back none", async () => {
    shop.commit({
      ".gitignore": ".env*\nnode_modules\n",
      "config/app.json": "{}",
      "lock.txt": lines("lock"),
    });
    writeFiles(shop.root, {
      ".env": "KEY=1",
      "config/.env.test": "T=1",
      ".env.other": "no",
      "node_modules/dep/index.js": "dep",
    });
    shop.sh('ln -s "$PWD/config" node_modules/own; ln -s dep node_modules/alias');
    const setup = `echo made > generated.txt; ${replace("lock.txt", "lock1", "set-up")}; cp "$PI_LANES_SOURCE/.env" .env.copy`;
    shop.configure({ worktree: { copy: [".env", "config", "/node_modules/", "missing"], setup } });
    const before = contentsOf(shop.root);

    const work = await shop.allocate();
    assert.equal(
      work.sh("cat .env config/.env.test .env.copy node_modules/alias/index.js; ls .env*"),
      "KEY=1T=1KEY=1dep.env\n.env.copy",
    );
    work.sh(
      `echo new > node_modules/own/new.json; rm -r node_modules/dep; echo dist > .gitignore; ${replace("lock.txt", "lock9", "child")}`,
    );
    await work.finish();

    assert.deepEqual(contentsOf(shop.root), before);
    assert.deepEqual(work.files, [".gitignore", "config/new.json", "lock.txt"]);
    assert.doesNotMatch(readFileSync(work.view.patchPath, "utf8"), /set-up/);
  });

  it("hands back what the child wrote among set-up's files, whatever merges them, and after a garbage collection", async () => {
    shop.commit({ ".gitignore": "gen/\n", ".gitattributes": "a.txt merge=ours\n" });
    shop.git("config", "merge.ours.driver", "true");
    shop.configure({ worktree: { setup: "mkdir gen; touch gen/made; echo set-up >> a.txt" } });

    const work = await shop.handoff(
      `git gc --prune=now; : > .gitignore; touch gen/written; ${replace("a.txt", "a1", "child")}`,
    );
    assert.deepEqual(work.files, [".gitignore", "a.txt", "gen/written"]);
  });

  it("is made again from its capture when the child had left its branch", async () => {
    const work = await shop.handoff("git checkout -b own; touch b; git add .; git commit -m B; touch c");
    shop.sh(`rm -r ${work.path}`);
    assert.deepEqual((await work.revise("true")).files, ["b", "c"]);
  });

  it("is refused with the output of a set-up that fails or overruns", async () => {
    shop.configure({ worktree: { setup: "echo no registry; exit 3" } });
    await assert.rejects(shop.allocate(), {
      code: "worktree_failed",
      message: /exited with status 3.*setup\.log\nno registry/,
    });

    shop.configure({
      worktree: { setup: `sleep 600 & echo $! > ${shop.home}/pid; wait`, setupTimeoutMs: 1000 },
    });
    await assert.rejects(shop.allocate(), /set-up command ran for over 1s/);
    assert.equal(isAlive(Number(readFileSync(join(shop.home, "pid")))), false);
  });

  it("is set up once, though its host exits meanwhile", async () => {
    const wait = `while [ ! -e ${shop.home}/go ]; do sleep 0.05; done`;
    shop.configure({ worktree: { setup: `echo once >> ${shop.home}/count; ${wait}` } });
    const first = assert.rejects(shop.allocate());
    await eventually("set-up has been noted", () => shop.sh("find ../store -name setup.start"));

    shop.open();
    await first;
    const run = shop.runs.get(shop.journal.recentIds(1)[0]);
    const second = managerOf(shop.services, run.handoffOf(run.child("a"))).prepare(
      async () => ({}),
      shop.closing.signal,
    );
    writeFiles(shop.home, { go: "" });

    await second;
    assert.equal(readFileSync(join(shop.home, "count"), "utf8"), "once\n");
  });

  it("is made again with its base, commits and files, after the branch has moved", async () => {
    const work = await shop.handoff("echo b > b.txt; git add .; git commit -m Mine; echo c > c.txt");
    const { baseCommit } = work.view;
    const before = contentsOf(work.path);
    await shop.apply(work);
    await work.manager.release();
    assert.equal(existsSync(work.path), false);
    shop.commit({ "moved.txt": "x" });

    await work.revise("true");
    assert.deepEqual(
      [contentsOf(work.path), work.view.baseCommit, work.sh("git log -1 --format=%s")],
      [before, baseCommit, "Mine"],
    );
  });
});
