import { hasEnded } from "../../src/api/runs.ts";

/** Acts through the API as the CLI would. It may act on a view that is out of date, and any action may be refused. */
export class User {
  /** The run that it started, and then each retry. */
  runIds = [];
  /** The messages that the host has accepted. Each text is unique. */
  sent = [];
  /** The keys of the children whose pause the host has confirmed, or "" for the whole run, by run. */
  pauses = new Map();
  lastResumeAt = -Infinity;
  /** The highest spending limit that it has asked for. */
  maxCostUsd;
  pending = 0;
  #releases = 0;
  #resumesUnderWay = 0;

  constructor(simulation, { concurrency, maxCostUsd, prefersRetry }) {
    Object.assign(this, { simulation, maxCostUsd, prefersRetry, options: { concurrency, maxCostUsd } });
  }

  get runId() {
    return this.runIds.at(-1);
  }

  /** Resolves to `undefined` if the host refuses. */
  async call(method, params) {
    const { simulation } = this;
    const { env: _, work: __, ...shown } = params;
    this.pending++;
    try {
      const result = await simulation.call("command", method, params);
      if (!/\.(get|list)$/.test(method)) simulation.trace(`${method} ${JSON.stringify(shown)}`);
      return result ?? true;
    } catch (error) {
      simulation.trace(`${method} ${JSON.stringify(shown)} is refused: ${error.message}`);
      this.lastError = error;
      return undefined;
    } finally {
      this.pending--;
    }
  }

  async start(script) {
    const { env, project } = this.simulation;
    const id = this.simulation.newId();
    const work = { type: "script", source: { name: "flow", script } };
    const options = { ...this.options, defaults: { backend: "headless" } };
    const request = { id, env, trust: "approve", options, cwd: project.root, args: {}, work };
    if (await this.call("run.start", request)) this.runIds.push(id);
  }

  view() {
    return this.call("run.get", { run: this.runId });
  }

  /** `number` chooses the child and the options. With `isTwice`, the action is repeated on the same view. */
  async act(name, number, isTwice) {
    const run = await this.view();
    if (!run) return;

    const candidates = /comment|apply|discard/.test(name)
      ? run.children.filter(({ handoff }) => handoff)
      : run.children;
    const child = candidates[number % candidates.length];
    const once = () =>
      this.actions[name]({ run: run.id, key: child?.key, isWhole: number % 2 === 0 || !child, number });
    await Promise.all([once(), isTwice && once()]);
  }

  async resume(params) {
    const { simulation } = this;
    const request = { id: simulation.newId(), env: simulation.env, isConfirmed: true, ...params };
    return this.#releasing(() => this.call("run.resume", request));
  }

  async retry(run, isFresh) {
    const { simulation, maxCostUsd } = this;
    const request = {
      id: simulation.newId(),
      run,
      env: simulation.env,
      trust: "approve",
      options: { maxCostUsd },
    };
    if (await this.call("run.retry", { ...request, fresh: isFresh })) this.runIds.push(request.id);
  }

  async answer({ id, run, key }) {
    const text = `[answer ${this.simulation.newId()}]`;
    const request = { id, text, by: "person", env: this.simulation.env };
    if (await this.call("question.answer", request)) this.sent.push({ kind: "answer", run, key, text });
  }

  /** Runs an action that may end a pause. A pause that overlaps it is not relied on. */
  async #releasing(action) {
    this.pauses.clear();
    this.#releases++;
    this.#resumesUnderWay++;
    try {
      return await action();
    } finally {
      this.#resumesUnderWay--;
      this.lastResumeAt = this.simulation.scheduler.now;
    }
  }

  get isResuming() {
    return this.#resumesUnderWay > 0;
  }

  actions = {
    pause: async ({ run, key, isWhole }) => {
      const before = this.isResuming ? NaN : this.#releases;
      const isPaused = await this.call("run.pause", { run, key: isWhole ? undefined : key });
      if (isPaused && before === this.#releases)
        this.pauses.set(run, [...(this.pauses.get(run) ?? []), isWhole ? "" : key]);
    },
    stop: ({ run, key, isWhole }) => this.call("run.stop", { run, key: isWhole ? undefined : key }),
    interrupt: ({ run, key, isWhole }) => this.call("run.interrupt", { run, key: isWhole ? undefined : key }),
    resume: ({ run, key, isWhole }) => this.resume({ run, key: isWhole ? undefined : key }),
    followUp: async ({ run, key }) => {
      const text = `[follow-up ${this.simulation.newId()}]`;
      if (key && (await this.resume({ run, key, message: text })))
        this.sent.push({ kind: "prompt", run, key, text });
    },
    retry: ({ run, number }) => this.retry(run, number % 8 === 7),
    steer: async ({ run, key, isWhole }) => {
      const id = this.simulation.newId();
      const [text, mode] = [`[steer ${id}]`, isWhole ? "steer" : "follow_up"];
      const at = this.simulation.scheduler.now;
      const receipt = key && (await this.call("child.steer", { run, key, id, message: text, mode }));
      if (receipt) this.sent.push({ kind: "steer", run, key, id, text, receipt: receipt.state, at });
    },
    answer: async ({ number }) => {
      const questions = (await this.call("questions.list", {})) ?? [];
      if (questions.length > 0) await this.answer(questions[number % questions.length]);
    },
    comment: async ({ run, key }) => {
      const id = this.simulation.newId();
      const comment = {
        id,
        path: "README",
        side: "after",
        line: 1,
        endLine: 1,
        object: "0".repeat(40),
        quote: "",
        text: `[comment ${id}]`,
      };
      if (!key || !(await this.call("handoff.comment", { run, key, comment }))) return;
      await this.#releasing(() => this.call("handoff.sendComments", { run, key, env: this.simulation.env }));
      this.sent.push({ kind: "comment", run, key, id, text: comment.text });
    },
    apply: ({ run, key }) => {
      const { env, project } = this.simulation;
      const request = { id: this.simulation.newId(), markers: false, cwd: project.root, env };
      return key && this.call("apply.start", { ...request, handoffs: [{ run, key }] });
    },
    undo: () =>
      this.call("apply.undo", { id: this.simulation.newId(), force: true, env: this.simulation.env }),
    discard: ({ run, key }) => key && this.call("handoffs.discard", { run, keys: [key] }),
  };

  /** Does the next thing that a user who wants the result would do. Returns false if there is nothing left to do. */
  async pushOn({ expected, hopeless }) {
    const questions = await this.call("questions.list", {});
    for (const question of questions) await this.answer(question);
    if (questions.length > 0) return true;

    const { runs } = await this.call("status", { limit: 100 });
    const isWaiting = (run) => run.state === "paused" || run.children.some(({ state }) => state === "paused");
    // The newest run that the user started comes first. It may wait for a run that is nested in it.
    const waiting = runs.find((run) => !run.parent && isWaiting(run)) ?? runs.findLast(isWaiting);
    const run = waiting ?? (await this.view());
    if (!waiting && run.state === "complete" && run.result === expected) return false;

    if (this.prefersRetry && !waiting) {
      await this.retry(run.id, false);
      return true;
    }

    // Resuming the whole of a run that has ended or been retried would replay it, so only its waiting child is resumed.
    const isOld = waiting && !waiting.parent && (waiting.id !== this.runId || hasEnded(waiting.state));
    const paused = isOld ? waiting.children.find(({ state }) => state === "paused") : undefined;
    if (run.reachedLimit) this.maxCostUsd = run.reachedLimit.amount * 2 + 20;
    const limit = run.reachedLimit && { run: run.reachedLimit.run, maxCostUsd: this.maxCostUsd };
    const unfinished = run.children.find(
      ({ key, state, isSuperseded }) =>
        hasEnded(state) && state !== "complete" && !isSuperseded && !hopeless.includes(key),
    );
    const key = !waiting && run.state === "complete" ? unfinished?.key : paused?.key;
    const isResumed = await this.resume({ run: run.id, key, ...limit });
    if (isResumed || (unfinished && (await this.resume({ run: run.id, key: unfinished.key, ...limit }))))
      return true;

    // The view was out of date.
    if (this.lastError.code === "limit" && !limit) return true;

    this.simulation.checks.onResumeRefused(run, this.lastError);
    await this.retry(run.id, false);
    return true;
  }
}
