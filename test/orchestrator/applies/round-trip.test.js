import assert from "node:assert/strict";
import { lstatSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { contentsOf, Workshop } from "../../support/workshop.js";

// There are few names, so that edits often hit existing files and folders. Each character is one byte.
const awkward = ["a", "b c", "-d", ":e*", 'q"\\\n', ...(process.platform === "linux" ? ["\xe9"] : [])];
const path = fc.array(fc.constantFrom(...awkward), { minLength: 1, maxLength: 3 });

const text = fc
  .array(fc.constantFrom("one\n", "two\r\n", "caf\xe9\n", "\n", "end "), { maxLength: 12 })
  .map((parts) => Buffer.from(parts.join(""), "latin1"));
const change = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      path,
      bytes: fc.oneof(text, fc.uint8Array({ maxLength: 300 })),
      mode: fc.constantFrom(0o644, 0o755),
    }),
  },
  // No link points to itself, because `git apply` rejects a patch that replaces such a link with a folder.
  { weight: 1, arbitrary: fc.record({ path, target: fc.constantFrom("..", "nowhere") }) },
  { weight: 2, arbitrary: fc.record({ path }) },
);
const changes = fc.array(change, { minLength: 2, maxLength: 8 });

/** Replaces whatever is at the path or in its way. Without bytes or a target, only deletes it. */
function make(folder, { path, bytes, mode, target }) {
  const at = (depth) =>
    Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(path.slice(0, depth).join("/"), "latin1")]);

  for (let depth = 1; depth < path.length; depth++) {
    if (lstatSync(at(depth), { throwIfNoEntry: false })?.isDirectory()) continue;
    remove(at(depth));
    mkdirSync(at(depth));
  }
  remove(at(path.length));
  if (bytes) writeFileSync(at(path.length), bytes, { mode });
  if (target) symlinkSync(target, at(path.length));
}

function remove(place) {
  const found = lstatSync(place, { throwIfNoEntry: false });
  if (found) rmSync(place, { recursive: found.isDirectory() });
}

describe("for random trees and edits", () => {
  it("base plus patch is the worktree, so is the checkout after an apply, and an undo restores every byte", async () => {
    const property = fc.asyncProperty(changes, changes, changes, async (base, committed, uncommitted) => {
      const shop = new Workshop({});
      const filesIn = (folder) => contentsOf(folder, { folders: false });

      try {
        for (const each of base) make(shop.root, each);
        shop.commit({});

        const work = await shop.allocate();
        for (const each of committed) make(work.path, each);
        work.sh("git add --all; git commit --allow-empty -m Half");
        for (const each of uncommitted) make(work.path, each);
        await work.finish();
        assert.deepEqual(work.view.notes, []);

        shop.sh(`git clone . ../plain; git -C ../plain apply --allow-empty ${work.view.patchPath}`);
        assert.deepEqual(filesIn(join(shop.home, "plain")), filesIn(work.path));
        if (work.view.state === "empty") return;

        const state = () => [contentsOf(shop.root), readFileSync(join(shop.root, ".git", "index"))];
        const before = state();
        assert.equal((await shop.apply(work)).error, undefined);
        assert.deepEqual(filesIn(shop.root), filesIn(work.path));

        await shop.undo();
        assert.deepEqual(state(), before);
      } finally {
        shop.close();
      }
    });

    await fc.assert(property, {
      seed: 20261231,
      numRuns: Number(process.env.PROPERTY_RUNS ?? 25),
      endOnFailure: true,
    });
  });
});
