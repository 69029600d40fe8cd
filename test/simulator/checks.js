import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { LanesError } from "../../src/base/errors.ts";
import { runView } from "../../src/orchestrator/state/views.ts";
import { temporaryError } from "./agent.js";
import { Conversation, costPerRequest } from "./conversation.js";
import { filesOf } from "./workflow.js";

/** The promises that must hold, whatever happens. The first one that is broken fails the simulation. */
export class Checks {
  violation;
  /** For each step of each task, the last child whose model was paid for it. */
  #payments = new Map();
  /** What the provider has been paid, by root run. */
  #spent = new Map();
  #refusals = new Map();

  constructor(simulation) {
    this.simulation = simulation;
  }

  fail(message) {
    this.violation ??= new Error(message);
  }

  /** It is the state as the last host that was up knew it. */
  #runOf({ ticket }) {
    return this.simulation.knownRun(ticket.run);
  }

  onAgentStart(agent) {
    const isRival = (other) => other !== agent && other.conversation?.file === agent.conversation.file;
    if (this.simulation.machine.agents.some(isRival))
      this.fail(`Two agents write the session of ${agent.ticket.key}.`);
  }

  onAnswer(error) {
    const isExpected = !error || error instanceof LanesError || ["EIO", "ENOSPC"].includes(error.code);
    if (!isExpected) this.fail(`An API call failed with an internal error: ${error.stack}`);
  }

  onLog(message) {
    if (/internal error/.test(message)) this.fail(message);
  }

  /** No finished step is paid for twice. */
  onPayment(agent, step) {
    const { conversation, ticket } = agent;
    const run = this.#runOf(agent);
    this.#spent.set(run.root.id, (this.#spent.get(run.root.id) ?? 0) + costPerRequest);

    const name = `${conversation.task} ${step}`;
    const earlier = this.#payments.get(name);
    this.#payments.set(name, agent);
    if (step === "answer" && conversation.hasPaidFor(step) && !this.#hasReasonToAnswerAgain(conversation))
      this.fail(`${ticket.key} had answered, and was paid to answer again with nothing new to answer.`);
    if (earlier && !conversation.hasPaidFor(step) && !this.#mayRepeat(earlier, agent))
      this.fail(
        `The step "${name}" was paid for twice: in run ${earlier.ticket.run}, and again in ${ticket.run}.`,
      );
  }

  /** Only a message or a failed gate is a reason. A notice about a crash is not, and neither is a plain Resume. */
  #hasReasonToAnswerAgain({ entries }) {
    const since = entries.slice(entries.findLastIndex(({ paidFor }) => paidFor === "answer") + 1);
    return since.some(
      ({ content, message }) => content || /\[(follow-up|comment|steer) |did not pass/.test(message?.content),
    );
  }

  /** A retry does a child again if the user says so, or if the script may know more than it did the first time. */
  #mayRepeat(earlier, agent) {
    const { user } = this.simulation;
    const [before, now] = [earlier, agent].map((each) => {
      const run = this.#runOf(each);
      const top = run.enclosing().at(-2)?.parent ?? { run, child: run.child(each.ticket.key) };
      return { ...top, known: top.run.state.received.slice(0, top.child.launchedAfter) };
    });
    // A child that delegates may have changed the checkout, so a replay does not take back what it had set aside.
    const isDiscarded = ({ run, child }) => run.handoffOf(child)?.worktree.discarded?.isSuperseded === false;
    if (isDiscarded(before)) return true;
    if (before.run.id === now.run.id)
      return now.child.plan.scriptKey && this.simulation.workflow.script.includes("manager");
    if (
      [now.run, ...now.run.ancestors()].some(({ state }) => state.spec.isFresh) ||
      before.child.supersededAt ||
      now.child.plan.scriptKey
    )
      return true;
    // A follow-up to one stage makes a retry do the later stages again.
    if (
      now.child.plan.stage?.previous &&
      user.sent.some(({ kind }) => kind === "prompt" || kind === "comment")
    )
      return true;
    // The user has resumed a run that had been retried, after a warning.
    const [older, newer] = [before, now].toSorted((a, b) => a.run.state.startedAt - b.run.state.startedAt);
    if (older.child.prompt.givenAt > newer.run.state.startedAt) return true;

    const isReused = ({ outcome }) => {
      const reused =
        outcome.type === "result" && now.run.state.byScriptKey.get(outcome.result.key)?.plan.reused;
      return (
        outcome.type === "reply" ||
        (reused?.result.runId === outcome.result.runId && reused.prompt === outcome.prompt)
      );
    };
    return ![...before.known, ...now.known].every(isReused);
  }

  /** Limits hold: the number of requests at once, and the spending. */
  onRequest(agent) {
    const { machine, user } = this.simulation;
    const { root } = this.#runOf(agent);
    const { concurrency } = user.options;
    const busy = machine.agents.filter((other) => other.isRequesting && this.#isWanted(other, root));
    if (busy.length >= concurrency) this.fail(`More than ${concurrency} requests of one run are under way.`);

    // Without a host, each child may use up the share that it was last given.
    const most = 2 * user.maxCostUsd + concurrency * costPerRequest;
    if (this.#spent.get(root.id) > most)
      this.fail(`A run with a limit of $${user.maxCostUsd} has spent over $${most}.`);
  }

  /** An agent whose attempt has ended may still have a request under way until it is killed. */
  #isWanted(agent, root) {
    const run = this.#runOf(agent);
    return run.root.id === root.id && !run.child(agent.ticket.key).attempts[agent.ticket.attempt - 1].isOver;
  }

  onRefusal(agent, { retryAt }) {
    this.#refusals.set(agent, { retryAt, at: this.simulation.scheduler.now });
  }

  /** The host allows no request during a pause, past the spending limit, or sooner than the provider has said. */
  onPermit(agent) {
    const { user, scheduler, machine } = this.simulation;
    const run = this.#runOf(agent);
    const { key, attempt } = agent.ticket;
    if (run.child(key).attempts[attempt - 1].isOver) return;

    const top = run.enclosing().at(-2)?.parent?.child.plan.key ?? key;
    const pauses = user.pauses.get(run.root.id) ?? [];
    if ((pauses.includes("") && !run.root.state.ending) || pauses.includes(top))
      this.fail(`${key} was allowed a request after the user had paused it.`);

    const { retryAt, at } = this.#refusals.get(agent) ?? {};
    if (scheduler.now < retryAt && user.lastResumeAt < at && !user.isResuming)
      this.fail(
        `${key} was allowed a request ${retryAt - scheduler.now} ms before the time that its provider gave.`,
      );

    // The host may not yet know about one request of each agent that has been started.
    const unreported = machine.agents.length * 2 * costPerRequest;
    if (this.#spent.get(run.root.id) >= user.maxCostUsd + unreported && this.simulation.crashCount === 0)
      this.fail(`${key} was allowed a request after its run had spent its limit of $${user.maxCostUsd}.`);
  }

  /** Resume alone must bring a run to its result, unless an I/O error made the script itself fail. */
  onResumeRefused(run, error) {
    if (!this.simulation.faults.hasInjectedError)
      this.fail(
        `Run ${run.id} is ${run.state} with ${JSON.stringify(run.result ?? run.error)}, and Resume says: ${error.message}`,
      );
  }

  /** Whatever is shown as passed really ran, and a temporary error of the provider fails nothing. */
  onRecorded(run) {
    const { passedGates } = this.simulation.history;
    for (const { key, state, gate, error } of runView(run).children) {
      if ((gate?.state === "passed" || (gate && state === "complete")) && !passedGates.has(gate.logPath))
        this.fail(`The gate of ${key} is shown as passed, and it never did pass.`);
      if (error?.includes(temporaryError)) this.fail(`${key} failed because of a temporary error: ${error}`);
    }
  }

  atEnd() {
    const { machine, host, project, user } = this.simulation;
    for (const message of user.sent) this.#checkArrival(message);
    this.#checkCheckout();

    const listing = (folder) =>
      existsSync(join(project.store, folder)) ? readdirSync(join(project.store, folder)) : [];
    const left = [
      ...[...machine.processes].map(({ owner }) => `the process ${owner}`),
      ...host.engine.runs.active().map(({ id }) => `the active run ${id}`),
      // A worktree that git could not read is kept on purpose.
      ...(this.simulation.faults.hasInjectedError ? [] : listing("worktrees")).map(
        (name) => `the worktree ${name}`,
      ),
    ];
    if (left.length > 0) this.fail(`These were left behind: ${left.join(", ")}.`);
  }

  /** Each message arrives once, or the user can see that it did not. */
  #checkArrival({ kind, run: id, key, text, id: messageId, receipt, at }) {
    const { host, scheduler } = this.simulation;
    const placed = host.engine.runs.get(id).origin(key);
    const handoff = kind === "comment" && placed.run.handoffOf(placed.child);
    const readers = handoff
      ? [handoff, ...[...handoff.worktree.leases.values()].map(({ holder }) => host.engine.runs.at(holder))]
      : [placed];

    const counts = readers.map(
      ({ run, child }) =>
        new Conversation(run.layout.session(child.plan), scheduler).texts.join().split(text).length - 1,
    );
    const count = Math.max(...counts);
    const steerState = placed.child.steers.get(messageId)?.state ?? receipt;
    const wasCutOff = readers.some(({ child }) => child.outcomes.at(-1)?.outcome.state !== "complete");
    const isNoticed = readers.some(({ run, child }) =>
      [...child.steers.values()].some(
        ({ message, isDropped }) =>
          message.includes(text) && (isDropped || runView(run).notices.join().includes(text)),
      ),
    );
    const isReportedMissed =
      wasCutOff || isNoticed || receipt === "missed" || handoff?.worktree?.comments.has(messageId);

    // A steer that was waiting when its child was stopped is due again once that child has been resumed.
    const { outcomes } = placed.child;
    const wasStopped = outcomes.some(
      ({ outcome, askedAt, endedAt, wasGated }) =>
        outcome.state === "stopped" && !wasGated && askedAt <= at && at <= endedAt,
    );
    if (count === 0 && placed.child.steers.has(messageId) && wasStopped && !wasCutOff)
      this.fail(`${text} was cut off by Stop, and Resume did not deliver it.`);

    if (count > 1) this.fail(`${text} reached ${key} ${count} times.`);
    if (count === 0 && !isReportedMissed) this.fail(`${text} never reached ${key}, and nothing says so.`);
    if (count === 1 && kind === "steer" && steerState !== "delivered")
      this.fail(`${text} reached ${key}, and is shown as ${steerState}.`);
  }

  /** The checkout holds exactly the files of the applies that stand, and each child's files whole. */
  #checkCheckout() {
    const { host, project } = this.simulation;
    const found = readdirSync(project.root).filter((name) => name.endsWith(".txt"));
    const applied = new Set(host.journal.appliesIn(["applied"]).flatMap(({ files }) => files));
    const whole = new Set(found.flatMap((name) => filesOf(name.split("-")[0])));

    for (const expected of [applied, whole])
      if (found.toSorted().join() !== [...expected].sort().join())
        this.fail(`The checkout has [${found}] where it should have [${[...expected]}].`);
  }
}
