import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { questionsIn } from "../../src/api/questions.ts";
import { applyChange, hasEnded } from "../../src/api/runs.ts";
import { newId } from "../../src/base/ids.ts";
import { printLead } from "../support/lead.js";
import { rateLimit } from "../support/model.js";
import { eventually, kill } from "../support/processes.js";
import { World, writeFiles } from "../support/world.js";
import { Auditor } from "./auditor.js";
import { cutShort } from "./landing.js";
import { phases, Trap } from "./trap.js";
import { agents, flags, personsAnswer, progressOf, reply, script, taskOf } from "./workload.js";

/** "allocation" and "capture" are the host, caught in that phase. "apply" is everything, caught in one or in its undo. */
const victimsInRun = ["host", "child", "backend", "everything", "lead", ...Object.keys(phases)];
export const victims = [...victimsInRun, "apply"];

const blow = fc.record({
  victim: fc.constantFrom(...victimsInRun),
  afterMs: fc.integer({ min: 0, max: 1500 }),
  /** How long the project is then left with no host, if the host went. */
  downMs: fc.integer({ min: 0, max: 1200 }),
  pick: fc.nat(100),
  /** The next blow falls during recovery, without waiting for work to move. */
  isHasty: fc.constantFrom(true, false, false),
  /** Before every second blow, the provider starts to fail in this way for this long. */
  outage: fc.record({
    reply: fc.constantFrom(rateLimit(1), { status: 529, error: "Busy" }, { fault: "drop" }),
    ms: fc.integer({ min: 300, max: 2000 }),
  }),
});

const stuckMs = 60_000;

/**
 * One run of the workload, under the blows that a seed gives. The seed fixes the blows, not what they meet. With an
 * even seed a lead starts the run and answers its question, and with an odd one a person does.
 */
export async function playRound(seed, mostKills = 50) {
  const round = new Round(await World.create(lanesFor(seed)), seed % 2 === 0);
  try {
    return await round.play(await fc.sample(blow, { seed, numRuns: 100, unbiased: true }), mostKills);
  } finally {
    await round.world.close({ expectQuiet: false });
  }
}

/** Of every four seeds, two are for the pool and two for tmux with its spares. */
const lanesFor = (seed) => (seed % 4 < 2 ? { backend: "headless" } : { backend: "tmux", spares: 1 });

const taskIn = ({ key }) => (key === "main" ? "nested" : key.split(".").at(-1));

class Round {
  #events = new EventEmitter();
  /** The run, and those nested in it. */
  #views = new Map();
  #hasLead;
  #lead;
  #follower;
  #released = new Set();
  /** For each child: its progress, and how often it had been restored when it made it. */
  #progress = new Map();

  constructor(world, hasLead) {
    this.world = world;
    this.#hasLead = hasLead;
    writeFiles(world.agentDirectory, agents);
    this.auditor = new Auditor(world);
    this.trap = new Trap(world);
    world.configure({ lanes: { worktree: { setup: "sleep 0.2; touch made-by-set-up" } } });
    world.model.fallback = (request) => this.#answer(request);
  }

  async play(blows, mostKills) {
    const { world, auditor } = this;
    const kills = [];
    this.id = await this.#start();
    const watcher = this.#watch();
    this.#follow();

    for (const [index, blow] of blows.entries()) {
      if (index % 2 === 0) this.#startOutage(blow.outage);
      await sleep(blow.afterMs);
      if (this.#isOver || kills.length === mostKills) break;
      if (!(await this.#strike(blow))) continue;

      auditor.noteFinished();
      kills.push({ victim: blow.victim, movingAfterMs: await this.#revive(blow) });
    }

    const { timedOut, stdout } = await world.cli("wait", this.id, "--json", { timeout: stuckMs });
    watcher.close();
    if (this.#hasLead) auditor.checkLead(await this.#lead);
    await auditor.checkEnd(timedOut ? await world.json("status", this.id) : JSON.parse(stdout));

    for (const [args, isApply] of [
      [["apply", this.id], true],
      [["undo"], false],
    ]) {
      if (await cutShort(world, args, blows[kills.length].pick / 2)) kills.push({ victim: "apply" });
      if ((await auditor.checkLanding(this.id)) !== isApply) await world.cli(...args);
    }
    return { kills, refused: world.model.refused.length, faults: auditor.faults };
  }

  /** The outage is timed from the first request that it refuses. It spares the lead, which is a plain pi. */
  #startOutage({ reply, ms }) {
    let endsAt;
    this.world.model.startOutage(({ task }) => {
      if (task === "lead") return undefined;
      endsAt ??= Date.now() + ms;
      return Date.now() < endsAt ? reply : undefined;
    });
  }

  async #start() {
    if (!this.#hasLead) return this.world.start(script, ...flags);

    this.#openLead("lead");
    return eventually(
      "the lead has started its run",
      () =>
        this.world.model
          .requestsFor("lead")
          .flatMap((request) => /^Run (\w+)/.exec(request.messages.at(-1).text)?.[1] ?? [])[0],
    );
  }

  #openLead(prompt) {
    this.#lead = printLead(this.world, "--session-id", "chaos", prompt);
  }

  get #view() {
    return this.#views.get(this.id);
  }

  get #children() {
    return [...this.#views.values()].flatMap(({ children }) => children);
  }

  get #isOver() {
    return hasEnded(this.#view?.state);
  }

  #answer(request) {
    const key = taskOf(request);
    this.#events.emit("moved", performance.now());
    this.auditor.checkRequest(key);

    if (progressOf(request) > (this.#progress.get(key)?.steps ?? 0)) {
      const restores = this.#children.find((child) => taskIn(child) === key)?.restores.length ?? 0;
      this.#progress.set(key, { steps: progressOf(request), restores });
    }
    return reply(request);
  }

  /** Sees the run through every host, and never starts one. */
  #watch() {
    const changed = ({ runs }) => {
      for (const run of runs) this.#views.set(run.id, applyChange(this.#views.get(run.id), run));
      if (this.#isOver) this.#events.emit("moved", performance.now());

      // As a person would, when a child asks, and when asked about a gate that died.
      for (const { id } of this.#view && !this.#hasLead ? questionsIn(this.#view) : [])
        client
          .call("question.answer", { id, text: personsAnswer, by: "person", env: this.world.env })
          .catch(() => {});

      const lost = this.#view?.children.find(({ pause }) => pause?.cause === "gate");
      if (!lost || this.#released.has(lost.gate.logPath)) return;
      this.auditor.gateReruns = this.#released.add(lost.gate.logPath).size;
      client
        .call("run.resume", { id: newId(), run: this.id, key: lost.key, env: this.world.env })
        .catch(() => {});
    };
    const onConnect = (host) => host.call("watch", { run: this.id });
    const client = this.world.client({ handlers: { changed }, onConnect, onLost: () => {} });

    // Closing it is the only way in which it fails.
    client.connect().catch(() => {});
    return client;
  }

  /** A person's `pi-lanes wait`, which starts a host when there is none. */
  #follow() {
    this.#follower = this.world.cli("wait", this.id);
  }

  /** A child fails by design at its fourth resume without progress, so one that is near that is spared. */
  get #isFragile() {
    return this.#children.some(
      (child) =>
        !hasEnded(child.state) &&
        child.restores.length - (this.#progress.get(taskIn(child))?.restores ?? 0) >= 2,
    );
  }

  /** Returns whether there was anything to kill. */
  async #strike({ victim, pick }) {
    const { world } = this;
    if (victim in phases) {
      // The next such phase may be far off, and other blows are waiting.
      const deadline = performance.now() + 3000;
      const words = phases[victim];
      return this.trap.spring(words[pick % words.length], () => this.#isOver || performance.now() > deadline);
    }
    if (victim !== "host" && victim !== "lead" && this.#isFragile) return false;

    // A spare may have become a child by now, and is a victim either way.
    const pis = [...world.pis(), ...world.warmProcesses("spare"), ...world.warmProcesses("pool")];
    const targets = {
      host: world.hosts(),
      child: pis.length > 0 ? [pis[pick % pis.length]] : [],
      backend: [
        ...world.processes().filter(({ command }) => /^tmux.* start-server/.test(command)),
        ...world.warmProcesses("pool"),
      ],
      everything: world.processes(),
      lead: world.processes().filter(({ pid }) => pid === this.#lead?.pid),
    }[victim];
    if (targets.length === 0) return false;

    if (victim === "host") this.#follower.kill("SIGKILL");
    if (victim === "everything") await world.killEverything();
    else await Promise.all(targets.map(({ pid }) => kill(pid)));
    return true;
  }

  /** Gives the time from starting a host's process to the next model request, or to the run's end. */
  async #revive({ victim, downMs, isHasty }) {
    const hostWent = victim === "host" || victim === "everything";
    if (hostWent) await sleep(downMs);

    const started = performance.now();
    // A run that is stuck shows here as a long wait, and at the end as lost results.
    const moved = once(this.#events, "moved", { signal: AbortSignal.timeout(stuckMs) }).then(
      ([at]) => at - started,
      () => stuckMs,
    );

    if (hostWent) {
      const serve = this.world.cli("serve", "--on-demand");
      await Promise.race([once(serve.stdout, "data"), serve]);
      this.#follow();
    }
    if (this.#hasLead && (victim === "lead" || victim === "everything")) this.#openLead("I am back");
    if (isHasty || this.#isOver) return undefined;

    // A lead starts a host at once, and its own requests are no sign that the run moves.
    const refused = this.world.model.refused.length;
    const wasWaiting = this.#children.some(({ waiting }) => waiting);
    const ms = await moved;
    // Nor is a wait for the provider any part of the recovery.
    const hasWaited = wasWaiting || this.world.model.refused.length > refused;
    return hostWent && !this.#hasLead && !hasWaited ? ms : undefined;
  }
}
