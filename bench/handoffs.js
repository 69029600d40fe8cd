// Compares the cost of capture and apply with bare git commands that do the same job. The two sides alternate.
import assert from "node:assert/strict";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { execa } from "execa";
import { Workshop } from "../test/support/workshop.js";
import { writeFiles } from "../test/support/world.js";

const mostRatio = 2;

const ownIndex = `cp -p "$(git rev-parse --git-path index)" "$HOME/index"; export GIT_INDEX_FILE="$HOME/index"`;

/** Saves a commit under a ref and verifies its patch, without changing the real index. */
const bareCapture = `${ownIndex}
  git add --all; tree=$(git write-tree)
  git update-ref refs/bare "$(git commit-tree -p HEAD -m Capture "$tree")"
  git diff-tree -r -M --binary --full-index HEAD "$tree" > "$HOME/bare.patch"
  rm "$HOME/index"; git read-tree HEAD; git apply --cached "$HOME/bare.patch"; test "$(git write-tree)" = "$tree"`;

/** Does a three-way merge into the working tree, without changing the real index. It has no undo or crash recovery. */
const bareApply = `${ownIndex}
  git add --update; git apply --3way "$HOME/bare.patch"`;

const manyFiles = Object.fromEntries(
  Array.from({ length: 20_000 }, (_, index) => [
    `d${index % 200}/f${index}.txt`,
    `file ${index}\n`.repeat(40),
  ]),
);

// Each edit is new, so that neither side finds its objects already written.
const eachOfTen = (command) => `for n in 0 1 2 3 4 5 6 7 8 9; do file=d$n/f$n.txt; ${command}; done`;
const tenFiles = { files: manyFiles, rounds: 7, edit: eachOfTen("echo $$ >> $file") };
const workloads = [
  { name: "10 of 20,000 files", ...tenFiles },
  {
    name: "one 100 MB file",
    files: { "a.txt": "a" },
    rounds: 3,
    edit: "head -c 100000000 /dev/urandom > large.bin",
  },
  // This workload has no target, and shows what a real merge adds.
  {
    name: "10 of 20,000, each merged",
    ...tenFiles,
    ownEdit: eachOfTen("{ echo mine; git show :$file; } > $file"),
  },
];

async function measure(work) {
  const stalls = monitorEventLoopDelay({ resolution: 1 });
  const before = process.memoryUsage.rss();
  let peak = before;
  const watch = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss());
  }, 10);

  stalls.enable();
  const started = performance.now();
  await work();
  const ms = performance.now() - started;
  stalls.disable();
  clearInterval(watch);
  return { ms, stallMs: stalls.max / 1e6, grownMiB: (peak - before) / 2 ** 20 };
}

const median = (samples) => samples.map(({ ms }) => ms).sort((a, b) => a - b)[samples.length >> 1];
const most = (samples, field) => Math.round(Math.max(...samples.map((sample) => sample[field])));
const table = [];

for (const { name, files, rounds, edit, ownEdit } of workloads) {
  const shop = new Workshop({});
  shop.git("config", "gc.auto", "0");
  writeFiles(shop.root, files);
  shop.sh("git add --all; git commit --quiet --message Files; git gc --quiet");

  const work = await shop.allocate();
  const twin = join(shop.home, "twin");
  shop.git("worktree", "add", "--quiet", "--detach", twin);
  const sh = (script, cwd) => execa("sh", ["-ec", script], { cwd });
  // Git rereads files that are as new as its index. A real checkout has few such files, so wait and refresh the index.
  const reset = (cwd) =>
    sh("git checkout --quiet .; git clean -fdq; sleep 1.1; git update-index -q --refresh; sync", cwd);
  const samples = { capture: [], apply: [], bareCapture: [], bareApply: [] };

  for (let round = 0; round < rounds; round++) {
    await Promise.all([twin, work.path, shop.root].map(reset));
    await Promise.all([twin, work.path].map((cwd) => sh(`${edit}; sync`, cwd)));

    samples.bareCapture.push(await measure(() => sh(bareCapture, twin)));
    samples.capture.push(await measure(() => work.finish()));
    await sh(ownEdit ?? "true", shop.root);
    samples.bareApply.push(await measure(() => sh(bareApply, shop.root)));
    await reset(shop.root);
    await sh(ownEdit ?? "true", shop.root);
    samples.apply.push(await measure(async () => assert.equal((await shop.apply(work)).state, "applied")));
    await shop.undo();
  }
  shop.close();

  for (const [job, bare] of [
    ["capture", samples.bareCapture],
    ["apply", samples.bareApply],
  ]) {
    const own = samples[job];
    const ratio = Number((median(own) / median(bare)).toFixed(2));
    if (ratio > mostRatio && !ownEdit) process.exitCode = 1;

    table.push({
      workload: `${job}, ${name}`,
      "ours (ms)": Math.round(median(own)),
      "bare git (ms)": Math.round(median(bare)),
      ratio,
      "longest stall (ms)": most(own, "stallMs"),
      "memory grown (MiB)": most(own, "grownMiB"),
    });
  }
}
console.table(table);
