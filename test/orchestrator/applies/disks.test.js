import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readlinkSync } from "node:fs";
import fs from "node:fs/promises";
import { join } from "node:path";
import { applyFolder } from "../../../src/orchestrator/storage/layout.ts";
import { contentsOf, eachInWorkshop, lines } from "../../support/workshop.js";

// The tests that mount a small file system of their own are skipped where that is not allowed.

describe("an apply on a disk", () => {
  let shop;
  let mounted;
  afterEach(() => {
    if (mounted) shop.sh(`umount ${mounted}`, shop.home);
    mounted = undefined;
  });
  eachInWorkshop((given) => {
    shop = given;
  });

  /** Returns a clone of the project on a new file system. */
  function cloneOnto(test, mount) {
    const disk = join(shop.home, "disk");
    mkdirSync(disk);
    if (spawnSync("sh", ["-ec", `${mount} ${disk}`], { cwd: shop.home, stdio: "ignore" }).status !== 0)
      test.skip();

    mounted = disk;
    shop.sh(`git clone -q --no-hardlinks . ${disk}/clone`);
    return join(disk, "clone");
  }

  it("that fills changes nothing, then or later, and neither does an undo", async function () {
    shop.commit(Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`src/${n}.txt`, lines("a")])));
    const source = cloneOnto(this, "mount -t tmpfs -o size=8m tmpfs");
    const work = await shop.handoff("for file in src/*; do seq 9000 > $file; done; rm a.txt", { source });
    const leaveRoom = (kilobytes) =>
      shop.sh(`cat /dev/zero > ../filler || true; truncate -s -${kilobytes}K ../filler`, source);
    const before = contentsOf(source);

    leaveRoom(700);
    const { state, error } = await shop.apply(work);
    assert.deepEqual([state, error.code, contentsOf(source)], ["refused", "write_failed", before]);
    assert.match(error.message, /no space left.*Nothing was changed/);

    shop.sh("rm ../filler", source);
    shop.open();
    await assert.rejects(shop.undo(), /no apply to undo/);
    assert.deepEqual(contentsOf(source), before);

    await shop.apply(work);
    const after = contentsOf(source);
    leaveRoom(40);
    await assert.rejects(shop.undo(), { code: "write_failed" });
    assert.deepEqual(contentsOf(source), after);
  });

  it("that ignores case carries a rename that changes only case, and so does its undo", async function () {
    shop.commit({ "Util.js": "export {};\n", "Lib/b.js": "b\n", "main.js": 'import "./Util.js";\n' });
    const source = cloneOnto(
      this,
      "truncate -s 64M image; mkfs.exfat image; mount -t exfat-fuse -o loop image",
    );
    shop.store = join(mounted, "trees");
    const work = await shop.handoff(
      `mv Util.js x; mv x util.js; mv Lib x; mv x lib; echo 'import "./util.js";' > main.js`,
      { source },
    );
    const names = () =>
      readdirSync(source)
        .filter((name) => name !== ".git")
        .sort();

    assert.deepEqual(work.files, ["lib/b.js", "main.js", "util.js"]);
    assert.equal((await shop.apply(work)).error, undefined);
    assert.deepEqual(
      [names(), readdirSync(join(source, "lib"))],
      [["a.txt", "lib", "main.js", "util.js"], ["b.js"]],
    );
    await shop.undo();
    assert.deepEqual(names(), ["Lib", "Util.js", "a.txt", "main.js"]);
  });

  it("has flushed the folders of its renames before the journal says that they are done", async function () {
    if (process.platform !== "linux") this.skip();
    const handle = await fs.open(shop.root);
    const prototype = Object.getPrototypeOf(handle);
    const { sync } = prototype;
    await handle.close();

    const id = "0123456789ab";
    const events = [];
    prototype.sync = function () {
      events.push(readlinkSync(`/proc/self/fd/${this.fd}`));
      return sync.call(this);
    };
    shop.applies.on("changed", ({ state }) => events.push(state));
    try {
      const work = await shop.handoff("mkdir sub; echo b > sub/b.txt");
      assert.ok(events.includes(join(work.view.patchPath, "..")));
      await shop.apply(work, { id });
      await shop.undo();
    } finally {
      prototype.sync = sync;
    }

    const whileWriting = events.slice(events.indexOf("writing"), events.indexOf("applied"));
    for (const folder of [shop.root, join(shop.root, "sub")])
      assert.ok(whileWriting.includes(folder), folder);

    // The next host finishes an interrupted apply or undo from the saved files.
    const saved = applyFolder(shop.store, id);
    for (const [state, folder] of [
      ["writing", join(saved, "after", "sub")],
      ["undoing", join(saved, "undo", "before", "sub")],
    ])
      assert.ok(events.slice(0, events.indexOf(state)).includes(folder), folder);
  });
});
