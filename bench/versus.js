// Runs the same workloads through a real lead, alternating between Pi Lanes and pi-subagents.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { call, say, write } from "../test/support/model.js";
import { eventually } from "../test/support/processes.js";
import { repository, World, writeFiles } from "../test/support/world.js";
import { median, memoryMiB } from "./support/figures.js";

const rounds = Number(process.env.ROUNDS ?? 5);
const rival = "pi-subagents@0.88.1";
const rivalFolder = join(repository, ".tools", rival);

const agent = "---\nname: hand\ndescription: Does a job\ntools: read, write, bash\n---\nDo the job.\n";

const ours = (backend) => ({ name: backend, package: repository, backend });
const theirs = (name, params) => ({
  name,
  package: join(rivalFolder, "node_modules", "pi-subagents"),
  params,
});
const inProcess = theirs("in process", { async: false });

const child = `({ key: "k" + n, agent: "hand", task: "JOB-" + n, ...PARAMS })`;
const upTo = (count) => JSON.stringify([...Array(count).keys()]);

const chain = {
  children: 4,
  script: `for (const n of ${upTo(4)}) { const { key, ...params } = ${child}; await runs.run(key, params); } return "done";`,
  reply: () => sleep(1500, say("done")),
  figure: ({ jobs }) => median(jobs.slice(1).map(({ askedAt }, index) => askedAt - jobs[index].answeredAt)),
};

const fanOut = (children) => ({
  children,
  script: `return (await runs.all(${upTo(children)}.map((n) => ${child}))).every((result) => result.ok) && "done";`,
  reply: () => say("done"),
  figure: ({ calledAt, resultAt }) => resultAt - calledAt,
});

const workloads = [
  { name: "answer to next request (ms)", ...chain, sides: [ours("headless"), inProcess], target: 0.5 },
  { name: "answer to next request (ms)", ...chain, sides: [ours("tmux"), theirs("default")], target: 0.15 },
  { name: "32 children (ms)", ...fanOut(32), sides: [ours("headless"), inProcess], target: 0.75 },
  {
    name: "32 children, peak memory (MiB)",
    ...fanOut(32),
    // Sampling memory takes time, so memory is measured in separate rounds.
    weighs: true,
    figure: ({ peakMiB }) => peakMiB,
    sides: [ours("headless"), inProcess],
    target: 1.25,
  },
  {
    name: "8 worktree children, 2,000 files (ms)",
    ...fanOut(8),
    files: Object.fromEntries(
      [...Array(2000).keys()].map((n) => [`d${n % 50}/f${n}.txt`, `file ${n}\n`.repeat(40)]),
    ),
    params: { worktree: true },
    reply: ({ step }) => (step === 0 ? write("new.txt", "new\n") : say("done")),
    sides: [ours("headless"), inProcess],
    target: 0.6,
  },
];

/** Measures one round in a new home folder, with no process started in advance. */
async function measure(workload, side) {
  const world = await World.create({ backend: side.backend, spares: undefined, concurrency: 32 });
  const seen = { jobs: [], peakMiB: 0 };
  writeFiles(world.agentDirectory, {
    "agents/hand.md": agent,
    "extensions/subagent/config.json": { globalConcurrencyLimit: 32 },
  });
  if (workload.files) await world.commit(workload.files);

  const workflow = workload.script.replace("PARAMS", JSON.stringify({ ...workload.params, ...side.params }));
  world.model.fallback = async (request) => {
    const number = /JOB-(\d+)/.exec(request.task)?.[1];
    if (number === undefined && request.step === 0) {
      seen.calledAt = performance.now();
      return call("subagent", { workflow: world.script(workflow), async: false });
    }
    if (number === undefined) {
      seen.resultAt ??= performance.now();
      seen.result ??= request.messages.at(-1).text;
      return say("finished");
    }

    seen.jobs[number] ??= { askedAt: performance.now() };
    const reply = await workload.reply(request);
    seen.jobs[number].answeredAt = performance.now();
    return reply;
  };

  const weigh = () => {
    seen.peakMiB = Math.max(seen.peakMiB, memoryMiB(world.processes()));
  };
  const scale = workload.weighs && setInterval(weigh, 50);
  try {
    const options = { cwd: world.root, env: world.env, extendEnv: false, stdin: "ignore" };
    await execa("pi", ["--extension", side.package, "--print", "lead"], options);
    assert.equal(seen.jobs.filter(Boolean).length, workload.children, seen.result);
    assert.match(seen.result, /done/);
    // A process saves its compiled code as it exits.
    if (workload.isWarmUp) await eventually("all have exited", () => world.processes().length === 0);
    return workload.figure(seen);
  } finally {
    clearInterval(scale);
    await world.close({ expectQuiet: false });
  }
}

if (!existsSync(rivalFolder))
  await execa("npm", ["install", "--prefix", rivalFolder, "--ignore-scripts", "--legacy-peer-deps", rival]);

// Each side first fills the caches of compiled code, as any earlier use would have.
for (const side of [ours("headless"), inProcess]) await measure({ ...fanOut(1), isWarmUp: true }, side);

const table = [];
for (const [index, { sides, target, ...workload }] of workloads.entries()) {
  if (process.env.ONLY && !process.env.ONLY.includes(index + 1)) continue;

  const samples = sides.map(() => []);
  for (let round = 0; round < rounds; round++)
    for (const [which, side] of sides.entries()) samples[which].push(await measure(workload, side));

  const [own, other] = samples.map(median);
  if (own / other > target) process.exitCode = 1;
  table.push({
    workload: workload.name,
    ours: `${Math.round(own)} (${sides[0].name})`,
    theirs: `${Math.round(other)} (${sides[1].name})`,
    ratio: Number((own / other).toFixed(2)),
    target,
  });
}
console.table(table);
