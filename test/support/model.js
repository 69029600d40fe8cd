import { serveModel } from "../../demo/model/server.ts";

export const say = (text) => ({ text });
export const call = (name, args) => ({ calls: [{ name, args }] });
export const bash = (command) => call("bash", { command });
export const handIn = (value) => call("structured_output", { value });
export const write = (path, content) => call("write", { path, content });

export const rateLimit = (seconds) => ({
  status: 429,
  error: "Too many requests",
  headers: seconds === undefined ? {} : { "retry-after": String(seconds) },
});

/** What the model was last told. */
export const lastSaid = ({ messages }) => messages.at(-1).text;

/** Holds the model's answer back until the test lets it go. */
export class Gate {
  #reached = Promise.withResolvers();
  #opened = Promise.withResolvers();

  /** Resolves, with the request, when pi first asks. */
  reached = this.#reached.promise;

  before(reply) {
    return async (request) => {
      this.#reached.resolve(request);
      await this.#opened.promise;
      return reply;
    };
  }

  open() {
    this.#opened.resolve();
  }
}

/** The only part of a test that is not real. A task that has no script is answered with "did <task>". */
export class ScriptedModel {
  requests = [];
  /** The requests that an outage has refused, with the time of each. They are not among `requests`. */
  refused = [];
  #outage;
  fallback = ({ task }) => say(`did ${task}`);
  #scripts = [];

  static async start() {
    const model = new ScriptedModel();
    return Object.assign(model, await serveModel((request) => model.#answer(request)));
  }

  /** Each request for a task that starts so takes the next reply. The last reply repeats. */
  on(opening, ...replies) {
    this.#scripts.unshift({ opening, replies });
  }

  /** Holds the first answer to a task, and gives the gate. */
  hold(opening, ...replies) {
    const gate = new Gate();
    const [first = say(`did ${opening}`), ...rest] = replies;
    this.on(opening, gate.before(first), ...rest);
    return gate;
  }

  requestsFor(opening) {
    return this.requests.filter(({ task }) => task.startsWith(opening));
  }

  /** Refuses every request with this reply, or with what this function returns, until the outage's `end()`. */
  startOutage(reply = rateLimit()) {
    const first = Promise.withResolvers();
    this.#outage = (request) => {
      first.resolve();
      return typeof reply === "function" ? reply(request) : reply;
    };
    return { reached: first.promise, end: () => this.endOutage() };
  }

  endOutage() {
    this.#outage = undefined;
  }

  #answer(request) {
    const refusal = this.#outage?.(request);
    if (refusal) {
      this.refused.push({ ...request, at: Date.now() });
      return refusal;
    }

    this.requests.push(request);
    const replies = this.#scripts.find(({ opening }) => request.task.startsWith(opening))?.replies;
    const reply = replies?.length > 1 ? replies.shift() : (replies?.[0] ?? this.fallback);
    return typeof reply === "function" ? reply(request) : reply;
  }
}
