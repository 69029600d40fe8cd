import { buildSync } from "esbuild";
import { LanesError, problemOf } from "../../src/base/errors.ts";
import { protocolVersion, version } from "../../src/base/version.ts";
import { piDriver } from "../../src/orchestrator/adapters/agents/pi/driver.ts";
import { createScript, loadQuickJs } from "../../src/orchestrator/adapters/script-engine/quickjs.ts";
import { LocalWorktree } from "../../src/orchestrator/adapters/workspaces/local-worktree.ts";
import { handlersFor } from "../../src/orchestrator/server/handlers.ts";
import { startEngine } from "../../src/orchestrator/server/host-parts.ts";
import { Session } from "../../src/orchestrator/server/session.ts";
import { Journal } from "../../src/orchestrator/storage/journal.ts";
import { unwritableStore } from "../../src/platform/runtime.ts";
import { fakeExecutor } from "./executor.js";

const quickjs = await loadQuickJs();
const [{ text: prelude }] = buildSync({
  entryPoints: [`${import.meta.dirname}/../../src/orchestrator/adapters/script-engine/prelude/index.ts`],
  ...{ bundle: true, minify: true, globalName: "prelude", write: false },
}).outputFiles;

const unreachable = () => new LanesError("host_unreachable", "The host has crashed.");
const asSent = (value) => (value === undefined ? null : JSON.parse(JSON.stringify(value)));

/** The real orchestrator and journal, from one start until a crash. Each of its effects can fail or crash it. */
export class SimulatedHost {
  isUp = true;
  #closing = new AbortController();
  #effects = new Set();
  #scripts = new Set();
  #disconnects = new Set();

  constructor(simulation) {
    this.simulation = simulation;
    this.journal = Journal.open(simulation.project.store);

    const { file } = this.journal;
    const [transaction, query] = [file.transaction.bind(file), file.query.bind(file)];
    const append = this.journal.append.bind(this.journal);
    let isInTransaction = false;
    let appending = [];
    this.journal.append = (records) => {
      appending = [...records];
      append(records);
    };
    file.transaction = (work) =>
      this.#commit(() => {
        isInTransaction = true;
        try {
          transaction(work);
          simulation.noteEntries(appending.splice(0));
        } finally {
          isInTransaction = false;
        }
      });
    file.query = (sql, ...values) =>
      isInTransaction || !/^\s*(INSERT|UPDATE|DELETE)/.test(sql)
        ? query(sql, ...values)
        : this.#commit(() => query(sql, ...values));
  }

  start() {
    this.engine = startEngine(this.#services(), this.journal);
    this.engine.runs.on("recorded", (run) => this.simulation.noteRecorded(run));
  }

  /** Runs an effect a moment later. A crash rejects it, which frees the queues that modules keep for the whole process. */
  perform(name, effect, { needsSpace = false, canFail = true } = {}) {
    const { scheduler, faults } = this.simulation;
    return new Promise((resolve, reject) => {
      const crash = () => {
        this.crash();
        reject(unreachable());
      };
      const run = () => {
        this.#effects.delete(reject);
        const fault = faults.atEffect(name, { needsSpace, canFail });
        if (fault === "crashBefore") return crash();
        if (fault instanceof Error) return reject(fault);

        const settle = fault === "crashAfter" ? crash : (done, value) => done(value);
        try {
          settle(resolve, effect());
        } catch (error) {
          settle(reject, error);
        }
      };
      if (!this.isUp) return reject(unreachable());
      this.#effects.add(reject);
      scheduler.soon(run, this);
    });
  }

  /** Its timers are dropped and its effects fail, so its code comes to a halt before the next host starts. */
  crash() {
    if (!this.isUp) return;
    this.isUp = false;
    this.simulation.scheduler.drop(this);
    this.journal.close();
    this.#closing.abort(unreachable());
    for (const reject of this.#effects) reject(unreachable());
    for (const disconnect of this.#disconnects) disconnect();
    for (const script of this.#scripts) script.dispose();
    this.#scripts.clear();
    this.simulation.noteCrash();
  }

  /** Returns the client's end of a new connection. Calls in both directions take a moment, as on a socket. */
  connect(role, handlers = {}) {
    const { scheduler } = this.simulation;
    const { promise: closed, resolve } = Promise.withResolvers();
    const peer = {
      closed,
      isOpen: true,
      close: () => {
        peer.isOpen = false;
        this.#disconnects.delete(peer.close);
        resolve();
      },
    };
    this.#disconnects.add(peer.close);

    // A socket keeps the order of what is sent in each direction.
    const line = () => {
      const queue = [];
      return (deliver) => {
        queue.push(deliver);
        scheduler.soon(() => peer.isOpen && queue.shift()());
      };
    };
    const [toHost, toClient] = [line(), line()];
    const request = (send, reply, answer) => (method, params) =>
      new Promise((resolve, reject) => {
        void closed.then(() => reject(unreachable()));
        const fail = ({ code, message }) => reply(() => reject(new LanesError(code, message)));
        const sent = asSent(params);
        send(async () => {
          try {
            const result = asSent(await answer(method, sent));
            reply(() => resolve(result));
          } catch (error) {
            fail(problemOf(error));
          }
        });
      });

    let answer;
    const parts = { ...this.engine, kind: "window", describeSelf: () => null };
    const onAnswered = (error) => this.isUp && this.simulation.checks.onAnswer(error);
    new Session(
      (given) => {
        answer = given;
        return Object.assign(peer, {
          call: request(toClient, toHost, (method, params) => handlers[method](params)),
        });
      },
      (session) => handlersFor(parts, session),
      { beforeCall: () => {}, onAnswered },
    );

    const call = request(toHost, toClient, async (method, params) => {
      const result = await answer(method, params);
      handlers.onHostAnswer?.(method);
      return result;
    });
    call("hello", { protocol: protocolVersion, version, role }).catch(() => {});
    return { call, closed, close: peer.close };
  }

  #commit(write) {
    const { faults, project } = this.simulation;
    const fault = this.isUp && faults.atEffect("journal", { needsSpace: true, canFail: true });
    if (fault instanceof Error) throw unwritableStore(project.store, fault);
    if (fault === "crashBefore") this.crash();

    const result = write();
    if (fault !== "crashAfter") return result;
    this.crash();
    throw unreachable();
  }

  #services() {
    const { simulation } = this;
    const { scheduler, project, runtime } = simulation;
    const clock = {
      now: () => scheduler.now,
      elapsed: () => scheduler.elapsed,
      after: (ms, callback) => (this.isUp ? scheduler.after(ms, callback, this) : () => {}),
    };

    return {
      project,
      runtime,
      clock,
      // The fake agent writes pi's session format, so the real driver reads it.
      agent: {
        ...piDriver(runtime),
        findProgram: async () => "/fake/pi",
        checkProgram: async () => {},
        askAboutModels: async () => ({ defaultModel: "fake/model", unpriced: [] }),
      },
      executor: fakeExecutor(simulation, this),
      terminals: {},
      callerTerminal: { on() {}, watchPanes: () => ({ look: async () => {}, close() {} }) },
      openWorkspace: (worktree, options) => new LocalWorktree(worktree, options),
      startScript: () => this.#startScript(),
      startedAt: scheduler.now,
      closing: this.#closing.signal,
      log: (message) => this.isUp && simulation.noteLog(message),
    };
  }

  #startScript() {
    const script = createScript(quickjs, prelude);
    this.#scripts.add(script);
    return {
      step: async (input, cancel) => {
        const step = await this.perform("script", () => JSON.parse(script.step(input)), { canFail: false });
        cancel.throwIfAborted();
        return step;
      },
      close: async () => this.#scripts.delete(script) && script.dispose(),
    };
  }
}
