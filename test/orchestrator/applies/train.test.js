import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { discard } from "../../../src/orchestrator/handoffs/decisions.ts";
import { sendConflict } from "../../../src/orchestrator/runs/feedback.ts";
import { eventually, isAlive, signal } from "../../support/processes.js";
import { contentsOf, eachInWorkshop, replace } from "../../support/workshop.js";
import { writeFiles } from "../../support/world.js";

describe("the merge train", () => {
  let shop;
  eachInWorkshop((given) => {
    shop = given;
  });

  const id = "0123456789ab";
  const started = (count) =>
    eventually(
      "the check runs",
      () => shop.sh("cat ../pids 2>/dev/null || true").split("\n").filter(Boolean)[count - 1],
    );
  const slowCheck = () =>
    `echo $PPID >> ${shop.home}/pids; while [ -d ${shop.home} ] && [ ! -e ${shop.home}/go ]; do sleep 0.05; done`;

  const statesOf = (items) => items.map(({ state }) => state);
  const handoffsFor = (edits) => Array.fromAsync(edits, (edit, n) => shop.handoff(edit, { key: `k${n}` }));

  it("sets aside what conflicts or fails, and applies what passed together", async () => {
    shop.commit({ ".gitignore": ".env\n" });
    const edits = [
      replace("a.txt", "a1", "one"),
      replace("a.txt", "a1", "two"),
      "touch broken",
      "touch last",
    ];
    const works = await handoffsFor(edits);
    writeFiles(shop.root, { ".env": "", "uncommitted.txt": "" });
    shop.configure({ worktree: { copy: ".env", setup: "touch ready" } });

    const check =
      "ls .env ready uncommitted.txt && grep one a.txt && ! ls litter && touch litter && ! ls broken";
    const { state, steps, files } = await shop.apply(works, { check });

    assert.deepEqual(statesOf(steps), ["passed", "conflict", "failed", "passed"]);
    assert.deepEqual(
      [state, files, steps[2].reason],
      ["applied", ["a.txt", "last"], "the check exited with status 1"],
    );
    assert.match(readFileSync(steps[2].logPath, "utf8"), /^broken$/m);
    assert.deepEqual(statesOf(works.map(({ view }) => view)), ["applied", "ready", "ready", "applied"]);
    assert.doesNotMatch(shop.git("worktree", "list"), /train/);
  });

  it("sets up only a new worktree, and again only for a handoff that may need it", async () => {
    shop.commit({ ".gitignore": "node_modules\n" });
    const edits = ["touch one", "touch two", "echo {} > package.json", "touch needs-setup"];
    const works = await handoffsFor(edits);
    writeFiles(shop.root, { "node_modules/dep": "" });
    const setup = `ln -s "$PI_LANES_SOURCE/node_modules" node_modules; echo * > listing; echo * >> ${shop.home}/setups`;
    shop.configure({ worktree: { setup } });

    const check = "test -e node_modules/dep && { test ! -e needs-setup || grep needs-setup listing; }";
    const { steps } = await shop.apply(works, { check });
    assert.deepEqual(statesOf(steps), Array(4).fill("passed"));
    assert.equal(shop.sh("wc -l < ../setups").trim(), "3");
    assert.equal(shop.sh("ls node_modules"), "dep");
    assert.doesNotMatch(shop.git("for-each-ref"), /train/);
  });

  it("is not applied by the next host if it was cancelled just before a crash", async () => {
    const work = await shop.handoff("touch b");
    const before = contentsOf(shop.root);
    const first = shop.apply(work, { id, check: slowCheck() });
    await started(1);

    void shop.applies.cancel(id);
    shop.open();
    writeFiles(shop.home, { go: "" });
    await assert.rejects(first);
    assert.match((await shop.apply(work, { id })).error.message, /cancelled/);
    assert.deepEqual(contentsOf(shop.root), before);
  });

  describe("that was interrupted over a day ago", () => {
    const makeOld = () =>
      shop.journal.saveApply({ ...shop.journal.apply(id), updatedAt: Date.now() - 25 * 60 * 60 * 1000 });

    /** Stops the host during the second check, which keeps running. The caller starts the next host. */
    async function interrupt() {
      const works = [await shop.handoff("touch b"), await shop.handoff("touch c", { key: "c" })];
      const check = `echo "$(echo *) $WHO" >> ${shop.home}/checks; if [ -e c ]; then ${slowCheck()}; fi`;
      const first = assert.rejects(shop.apply(works, { id, check, env: { ...process.env, WHO: "starter" } }));
      const pid = Number(await started(1));
      await eventually("both checks have been noted", () => shop.sh("find ../store -name '2-check*.start'"));

      shop.closing.abort();
      await first;
      makeOld();
      return { works, pid };
    }

    const idle = () => eventually("the host has nothing to do", () => shop.applies.isIdle);
    const resume = () => shop.applies.resume(id, { ...process.env, WHO: "resumer" });
    function assertIsCleared() {
      assert.doesNotMatch(shop.git("worktree", "list") + shop.git("for-each-ref"), /train/);
      assert.deepEqual(shop.applies.notices(), []);
    }

    it("waits for the user, even if its client asks again", async () => {
      const { works } = await interrupt();
      shop.open();
      writeFiles(shop.home, { go: "" });

      assert.deepEqual([(await shop.apply(works, { id })).state, works[0].view.state], ["paused", "ready"]);
      assert.match(shop.applies.notices()[0], new RegExp(`pi-lanes train resume ${id}`));
      assert.deepEqual((await resume()).files, ["b", "c"]);
    });

    it("waits for the user if its host died after the last check, before the merge was staged", async () => {
      shop.applies.on("changed", ({ state }) => {
        if (state === "checking" && !shop.journal.apply(id).train) shop.closing.abort();
      });
      await assert.rejects(shop.apply(await shop.handoff("touch b"), { id, check: "true" }));
      makeOld();
      shop.open();
      await idle();

      assert.deepEqual([shop.journal.apply(id).state, shop.git("status", "--porcelain")], ["paused", ""]);
      assert.deepEqual((await resume()).files, ["b"]);
    });

    for (const [moment, wait] of Object.entries({ "as its host starts": undefined, "once it waits": idle })) {
      it(`is cancelled for good ${moment}, and leaves only its handoffs`, async () => {
        const { works, pid } = await interrupt();
        const before = contentsOf(shop.root);
        shop.open();
        if (wait) await wait();
        await shop.applies.cancel(id);
        await idle();

        assert.deepEqual([shop.journal.apply(id).state, isAlive(pid)], ["refused", false]);
        assertIsCleared();

        shop.open();
        assert.match((await resume()).error.message, /cancelled/);
        assert.deepEqual(contentsOf(shop.root), before);
        assert.deepEqual((await shop.apply(works)).files, ["b", "c"]);
      });

      it(`is resumed ${moment}, and repeats only its lost check, with the new environment`, async () => {
        const { pid } = await interrupt();
        signal(-pid, "SIGKILL");
        await eventually("its check has gone", () => !isAlive(pid));
        writeFiles(shop.home, { go: "" });
        shop.open();
        if (wait) await wait();

        const { state, files } = await resume();
        assert.deepEqual([state, files], ["applied", ["b", "c"]]);
        assert.equal(shop.sh("cat ../checks"), "a.txt b starter\na.txt b c starter\na.txt b c resumer");
        assertIsCleared();
      });
    }

    it("applies nothing when it is resumed on another branch", async () => {
      await interrupt();
      writeFiles(shop.home, { go: "" });
      shop.git("switch", "--create", "release");
      shop.open();

      assert.match((await resume()).error.message, /the checkout left main/);
      assert.equal(shop.git("status", "--porcelain"), "");
      assertIsCleared();
    });
  });

  it("applies nothing when it is cancelled, and ends its check", async () => {
    const before = contentsOf(shop.root);
    const train = shop.apply(await shop.handoff("touch b"), { id, check: slowCheck() });
    const pid = Number(await started(1));
    shop.applies.cancel(id);

    assert.match((await train).error.message, /cancelled/);
    assert.deepEqual([contentsOf(shop.root), isAlive(pid)], [before, false]);
    assert.doesNotMatch(shop.git("worktree", "list"), /train/);
  });

  const changesOfMind = {
    "changes branch": () => shop.git("switch", "--create", "release"),
    "discards the handoff": (work) => discard([work]),
    "sends the handoff back": async (work) => {
      shop.commit({ b: "mine", "mine.txt": "mine" });
      await sendConflict(shop.services, work);
      await work.revise("echo both > b");
    },
  };

  for (const [change, make] of Object.entries(changesOfMind)) {
    it(`applies nothing if the user ${change} meanwhile`, async () => {
      const work = await shop.handoff("echo child > b");
      const train = shop.apply(work, { check: slowCheck() });
      await started(1);
      await make(work);
      writeFiles(shop.home, { go: "" });

      assert.match((await train).error.message, /while the train ran/);
      assert.equal(shop.git("status", "--porcelain"), "");
    });
  }

  for (const survives of [true, false]) {
    it(`continues under the next host, ${survives ? "rejoining its check" : "running a lost check again"}`, async () => {
      const work = await shop.handoff("touch b");
      const first = assert.rejects(shop.apply(work, { id, check: slowCheck() }));
      const pid = Number(await started(1));
      await eventually("it has been noted", () => shop.sh("find ../store -name '*.start'"));

      shop.closing.abort();
      await first;
      if (!survives) signal(-pid, "SIGKILL");
      shop.open();
      if (!survives) await started(2);
      writeFiles(shop.home, { go: "" });

      assert.deepEqual((await shop.apply(work, { id })).files, ["b"]);
      assert.equal(readFileSync(join(shop.home, "pids"), "utf8").trim().split("\n").length, survives ? 1 : 2);
    });
  }
});
