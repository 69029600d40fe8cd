import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { hasCode } from "../../src/base/errors.ts";
import { resolveBase } from "../../src/orchestrator/git/base.ts";
import { Git } from "../../src/orchestrator/git/git.ts";
import { runView } from "../../src/orchestrator/state/views.ts";
import { scratchFolder, writeFiles } from "../support/world.js";
import { Checks } from "./checks.js";
import { interceptDisk } from "./disk.js";
import { Machine } from "./executor.js";
import { Faults } from "./faults.js";
import { SimulatedHost } from "./host.js";
import { Scheduler } from "./scheduler.js";
import { User } from "./user.js";
import { compile } from "./workflow.js";

const agentFile = (name, tools) => `---\nname: ${name}\ndescription: A fake.\ntools: ${tools}\n---\nWork.\n`;
/** A run that records nothing for this long, and does not say that it waits, is stuck. */
const stuckAfterMs = 10 * 60_000;
const mostRounds = 60;

/** One scenario, played from its start until the run has its result. */
export class Simulation {
  crashCount = 0;
  /** What happened, for the report of a failure. */
  events = [];
  machine = new Machine();
  checks = new Checks(this);
  /** Facts about the outside world that outlast every process. */
  history = {
    passedGates: new Set(),
    seen: new Set(),
    /** Returns true only the first time that it is asked about a name. */
    isFirst(name) {
      return !this.seen.has(name) && Boolean(this.seen.add(name));
    },
  };
  #idCount = 0;
  #runs = new Map();
  #recordCounts = new Map();
  #lastRecordAt = 0;
  #nextHost = Promise.withResolvers();
  #isOver = false;

  constructor(scenario) {
    this.scenario = scenario;
    this.scheduler = new Scheduler(scenario.timing);
    this.faults = new Faults(this, scenario.crashes);
    this.user = new User(this, scenario);
    this.workflow = compile(scenario.workflow, scenario);
  }

  /** Rejects with the first promise that is broken. */
  async play() {
    const home = this.#makeHome();
    const outerEnv = { ...process.env };
    Object.assign(process.env, this.env);
    // The first worktree of a process asks git for its version, with a real process that no seed controls.
    if (this.scenario.hasWorktrees) await resolveBase(new Git({ cwd: this.project.root }), {});
    const restoreDisk = interceptDisk((...effect) => this.host.perform(...effect));

    try {
      this.#startHost();
      await this.#disturb();
      await this.#finish();
      if (this.checks.violation) throw this.checks.violation;
    } finally {
      this.#isOver = true;
      this.host.crash();
      await this.scheduler.run(0, () => true);
      restoreDisk();
      for (const name of Object.keys(this.env)) delete process.env[name];
      Object.assign(process.env, outerEnv);
      rmSync(home, { recursive: true });
    }
  }

  newId() {
    return String(++this.#idCount).padStart(12, "0");
  }

  trace(text) {
    this.events.push(`${String(this.scheduler.elapsed).padStart(8)} ms  ${text}`);
  }

  whenUp() {
    return this.host.isUp ? this.host : this.#nextHost.promise;
  }

  /** Sends the same request again if the host crashes, as the real client does. */
  async call(role, method, params, isWanted = () => true) {
    while (isWanted()) {
      const host = await this.whenUp();
      if (!host.isUp) continue;

      const connection = host.connect(role, { changed() {} });
      try {
        return await connection.call(method, params);
      } catch (error) {
        if (!hasCode(error, "host_unreachable")) throw error;
      } finally {
        connection.close();
      }
    }
  }

  knownRun(id) {
    if (this.host.isUp) this.#runs.set(id, this.host.engine.runs.get(id));
    return this.#runs.get(id);
  }

  recordCount(id) {
    return `${this.crashCount} ${this.#recordCounts.get(id)}`;
  }

  noteEntries(records) {
    for (const { run, entry } of records) {
      const { type, key = "", ...rest } = entry;
      const detail =
        type === "script.launched"
          ? entry.children.map(
              (plan) => `${plan.key}${plan.reused ? " (reused)" : plan.takesOver ? " (taken over)" : ""}`,
            )
          : rest;
      this.trace(
        `  ${run.slice(-3)} ${type} ${key} ${/started|redeemed/.test(type) ? "" : JSON.stringify(detail).slice(0, 200)}`,
      );
    }
  }

  noteRecorded(run) {
    this.#runs.set(run.id, run);
    this.#recordCounts.set(run.id, run.state.length);
    this.#lastRecordAt = this.scheduler.elapsed;
    this.checks.onRecorded(run);
    for (const agent of this.machine.agents) agent.wake();
  }

  noteLog(message) {
    this.trace(`log: ${message.split("\n")[0]}`);
    this.checks.onLog(message);
  }

  noteCrash() {
    if (this.#isOver) return;
    this.crashCount++;
    this.scheduler.after(this.faults.downMs, () => this.#startHost());
  }

  #startHost() {
    this.trace("a host starts");
    this.host = new SimulatedHost(this);
    this.host.start();
    this.#lastRecordAt = this.scheduler.elapsed;
    for (const run of this.#runs.keys()) this.knownRun(run);
    this.#nextHost.resolve(this.host);
    this.#nextHost = Promise.withResolvers();
    for (const agent of this.machine.agents) agent.wake();
  }

  #makeHome() {
    const home = scratchFolder();
    this.project = { root: join(home, "project"), store: join(home, "store") };
    this.runtime = { folder: join(home, "runtime") };
    this.env = {
      HOME: home,
      PATH: process.env.PATH,
      PI_CODING_AGENT_DIR: join(home, "agent"),
      GIT_CONFIG_NOSYSTEM: "1",
    };
    writeFiles(home, {
      ".gitconfig": "[user]\nname = Test\nemail = test@localhost\n",
      "project/README": "A project.\n",
      "runtime/resources/agents/worker.md": agentFile("worker", "read"),
      "runtime/resources/agents/manager.md": agentFile("manager", "read, subagent"),
    });
    mkdirSync(join(home, "runtime/resources/workflows"));

    if (this.scenario.hasWorktrees)
      execFileSync("sh", ["-c", "git init -qb main --template= && git add . && git commit -qm Start"], {
        cwd: this.project.root,
        env: this.env,
      });
    return home;
  }

  /** Runs the simulation until the promise settles. */
  async #await(promise, what) {
    let isDone = false;
    const done = promise.finally(() => {
      isDone = true;
    });
    done.catch(() => {});
    if (!(await this.#run(stuckAfterMs, () => isDone))) throw new Error(`${what} never got an answer.`);
    return done;
  }

  async #run(ms, condition = () => false) {
    const isMet = await this.scheduler.run(ms, () => this.checks.violation || condition());
    if (this.checks.violation) throw this.checks.violation;
    return isMet;
  }

  async #disturb() {
    const { user, faults, scenario, workflow } = this;
    await this.#await(user.start(workflow.script), "The start");
    if (!user.runId) throw user.lastError;

    for (const { afterMs, waitsForEnd, action, number, isTwice, crashesHost } of scenario.actions) {
      if (waitsForEnd || /retry|apply/.test(action))
        await this.#run(8000, () => this.knownRun(user.runId)?.state.ended);
      await this.#run(afterMs);
      this.trace(`${action}${isTwice ? " twice" : ""}`);
      if (crashesHost) faults.crashAfterNextEntry();
      if (action in faults.actions) faults.actions[action](number);
      else user.act(action, number, isTwice).catch((error) => this.checks.fail(error.stack));
    }
  }

  /** The user now does what it takes to get the result. Only the crashes that are still due disturb that. */
  async #finish() {
    const { user, faults, workflow } = this;
    faults.stopErrors();

    for (let round = 0; ; round++) {
      await this.#settle();
      if (!(await this.#await(user.pushOn(workflow), "An action"))) break;
      if (round > mostRounds) throw new Error(`The run does not reach its result, ${workflow.expected}.`);
    }

    faults.stopCrashes();
    await this.#settle();
    if (this.scenario.hasWorktrees) {
      for (const run of user.runIds)
        await this.#await(user.call("handoffs.discard", { run, keys: [] }), "Discard");
      await this.#settle();
      await this.#await(user.call("handoffs.clean", { env: this.env }), "Clean");
      await this.#settle();
    }
    this.checks.atEnd();
  }

  /** Every run must end, or say what it waits for. */
  async #settle() {
    const isQuiet = () => {
      const { host, user, faults } = this;
      if (!host.isUp || user.pending > 0 || faults.isDiskFull || !host.engine.applies.isIdle) return false;
      return host.engine.controllers.isIdle || host.engine.runs.active().some(waitsForUser);
    };

    do {
      await this.#run(400);
      if (this.scheduler.elapsed - this.#lastRecordAt > stuckAfterMs)
        throw new Error("A run has neither ended nor said what it waits for.");
    } while (!isQuiet());
    this.#lastRecordAt = this.scheduler.elapsed;
  }
}

function waitsForUser(run) {
  const { state, children } = runView(run);
  const isPaused = ({ pause }) => pause && pause.cause !== "nested";
  return run.blockingErrors.size === 0 && (state === "paused" || children.some(isPaused));
}
