import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { answerMessageId, notificationsOf } from "../../src/api/notifications.ts";
import { hasEnded } from "../../src/api/runs.ts";
import { AgentProcess } from "./agent-process.js";
import { answerTo, filesOf, parseTask } from "./workflow.js";

export const temporaryError = "429 Too many requests.";

/** A scripted model. Its task lists its steps, and its conversation shows which of them are done. */
export class FakeAgent extends AgentProcess {
  isRequesting = false;

  constructor(simulation, ticket, owner) {
    super(simulation, ticket, owner);
    this.#live().catch((error) => simulation.checks.fail(`The fake agent failed: ${error.stack}`));
  }

  async #live() {
    await this.start();

    for (let prompt; prompt !== this.assignment.prompt; ) {
      ({ prompt } = this.assignment);
      this.conversation.addPrompt(this.assignment.message);
      const progress = await this.#takeTurn();

      // A prompt that came during the turn is read next, and only its answer is reported.
      if (prompt !== this.assignment.prompt) continue;
      await this.take(5);
      if (prompt !== this.assignment.prompt) continue;
      this.progress = progress;
      await this.report();
      await this.take(5);
    }
    this.kill();
  }

  async #takeTurn() {
    const { conversation, simulation } = this;
    const task = parseTask(conversation.task);

    for (const [index, kind] of task.steps.entries()) {
      const step = `${index} ${kind}`;
      if (conversation.notes("done").includes(step)) continue;

      const isLooping = kind === "loop" && !conversation.hasPaidFor(step);
      await this.#request(isLooping ? { id: simulation.newId(), message: "It repeats itself." } : undefined);
      if (kind === "failAlways" || (kind === "fail" && simulation.history.isFirst(`${task.name} ${step}`)))
        return this.#fail("401 The key is wrong.");

      const tool = { ask: "contact_supervisor", delegate: "subagent" }[kind] ?? "read";
      this.#pay(step, () => conversation.addCall(step, tool));
      const error = await this.#useTool(kind, step, task);
      if (error) return this.#fail(error);

      conversation.addResult(step, tool);
      conversation.note("done", step);
      void this.report();
    }

    do {
      await this.#request();
      this.#pay("answer", () => conversation.addAnswer(answerTo(task)));
    } while (this.#unread().length > 0);
    return { state: "complete", output: answerTo(task) };
  }

  #fail(error) {
    this.conversation.addError(error);
    return { state: "failed", error };
  }

  #pay(step, save) {
    this.simulation.checks.onPayment(this, step);
    save();
  }

  #unread() {
    const read = this.conversation.messageIds;
    return this.assignment.messages.filter(({ id }) => !read.includes(id));
  }

  #read(messages) {
    for (const message of messages) this.conversation.addMessage(message);
    if (messages.length > 0) void this.report();
  }

  /** Resolves once the provider has accepted a request. */
  async #request(loop) {
    const { faults, checks } = this.simulation;

    for (let refusal; ; loop = undefined) {
      await this.obtainPermit({ refusal, loop });
      this.#read(this.#unread());
      checks.onRequest(this);
      this.isRequesting = true;
      await this.take(400);
      this.isRequesting = false;
      if (!faults.outage) return this.tellResponse(undefined);

      this.conversation.addError(temporaryError);
      refusal = {
        ...{ id: this.simulation.newId(), provider: "fake", error: temporaryError, hasAnswered: true },
        ...{ retryAt: faults.outage.retryAt, count: (refusal?.count ?? 0) + 1 },
        since: refusal?.since ?? this.scheduler.now,
      };
      checks.onRefusal(this, refusal);
      this.tellResponse(refusal);
    }
  }

  /** Returns an error if the agent cannot go on. */
  async #useTool(kind, step, task) {
    const isFirst = () => this.simulation.history.isFirst(`${task.name} ${step}`);
    if (kind === "ask") return this.#ask();
    if (kind === "delegate") return this.#delegate(step, task);
    if (kind === "die" && isFirst()) return this.exit();
    if (kind === "hang" && isFirst()) return new Promise(() => {});

    await this.take(600);
    if (kind === "edit") for (const file of filesOf(task.name)) writeFileSync(join(this.cwd, file), "made\n");
  }

  async #waiting(wait) {
    Object.assign(this, { isAwaiting: true, needsHost: true });
    void this.report();
    const result = await wait();
    await this.take(5);
    this.isAwaiting = false;
    void this.report();
    return result;
  }

  async #ask() {
    const { conversation } = this;
    const asked = conversation.notes("asked").map(answerMessageId);
    const isAnswered =
      conversation.messageIds.filter((id) => asked.includes(id)).length >
      conversation.notes("answered").length;

    if (!isAnswered) {
      const id = this.simulation.newId();
      conversation.note("asked", id);
      this.said.push({ id, reason: "need_decision", message: "Which one?" });
      const answers = () => this.#unread().filter((message) => message.id === answerMessageId(id));
      await this.#waiting(() => this.until(() => answers().length > 0));
      this.#read(answers());
    }
    conversation.note("answered", true);
  }

  /** Starts a nested run and waits for it. If that has failed when the agent is prompted again, it retries the run. */
  async #delegate(step, { name, input }) {
    const { conversation, simulation, setup } = this;
    const delegator = { is: { parent: setup.address }, parentContext: {}, mayUseGates: true };
    const starter = { env: simulation.env, trust: "unattended", options: {}, delegator };
    const [previous, failed] = [conversation.notes(step).at(-1), conversation.notes("failedRun").at(-1)];

    // The id is saved before the run starts, so that a second try finds the same run.
    const id = previous && previous !== failed ? previous : simulation.newId();
    if (id !== previous) conversation.note(step, id);
    try {
      const earlier = conversation.notes(step).at(-2);
      const work = { type: "agent", agent: "worker", task: `<<${name}-${step[0]}|work,work|${input}>>` };
      if (earlier) await this.callAs("lead", "run.retry", { ...starter, id, run: earlier });
      else
        await this.callAs("lead", "run.start", {
          ...starter,
          id,
          cwd: simulation.project.root,
          args: {},
          work,
        });
    } catch (error) {
      if (error.code !== "still_running") return `The nested run did not start: ${error.message}`;
      // The earlier run has been resumed together with this agent.
      conversation.note("failedRun", "none");
      conversation.note(step, previous === id ? conversation.notes(step).at(-2) : previous);
      return this.#delegate(step, { name, input });
    }

    const state = await this.#waiting(() => this.#follow(id));
    if (state === "complete") return undefined;
    conversation.note("failedRun", id);
    return `The nested run is ${state}.`;
  }

  async #follow(id) {
    for (let seen; ; ) {
      seen = this.simulation.recordCount(id);
      const run = await this.callAs("lead", "run.get", { run: id });
      await this.take(5);
      const read = this.conversation.messageIds;
      const notifications = notificationsOf(run, { canReply: true, isUnattended: true });
      const fresh = notifications.filter((each) => each.wakes && !read.includes(each.id));
      this.#read([...fresh.map((each) => ({ id: each.id, text: each.type })), ...this.#unread()]);
      if (hasEnded(run.state)) return run.state;

      await this.until(() => this.simulation.recordCount(id) !== seen || this.#unread().length > 0);
    }
  }
}
