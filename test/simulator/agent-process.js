import { writeFileSync } from "node:fs";
import { bridgeVariable } from "../../src/api/bridge.ts";
import { Conversation } from "./conversation.js";

const never = new Promise(() => {});

/** Does for a fake agent what the launcher and the bridge do for pi: it connects, reports and asks for permits. */
export class AgentProcess {
  assignment;
  progress = { state: "working" };
  isAwaiting = false;
  said = [];
  /** It has given up its slot or was refused, so it must not send a request without a host. */
  needsHost = false;
  #connection;
  #permit;
  #waiters = new Set();

  constructor(simulation, ticket, owner) {
    Object.assign(this, { simulation, ticket, owner, scheduler: simulation.scheduler });
    this.identity = simulation.machine.newIdentity();
    simulation.machine.processes.add(this);
  }

  get isAlive() {
    return this.simulation.machine.processes.has(this);
  }

  /** None of its waits ends after this, so none of its code runs again. */
  kill() {
    this.simulation.machine.processes.delete(this);
    this.scheduler.drop(this);
    this.#connection?.close();
  }

  exit() {
    this.kill();
    return never;
  }

  /** Takes a random time up to `ms`, and longer while the disk is full, because the agent could save nothing. */
  async take(ms) {
    do
      await new Promise(
        (resolve) => this.isAlive && this.scheduler.after(this.scheduler.random() * ms + 1, resolve, this),
      );
    while (this.simulation.faults.isDiskFull);
  }

  async until(condition) {
    while (!condition()) await new Promise((resolve) => this.#waiters.add(resolve));
    if (!this.isAlive) await never;
  }

  wake() {
    for (const resolve of this.#waiters) resolve();
    this.#waiters.clear();
  }

  async start() {
    await this.take(300);
    const redeem = { ...this.ticket, process: this.identity, parentPid: 0 };
    const spec = await this.callAs("launcher", "launcher.redeem", redeem).catch(() => null);
    if (!spec) return this.exit();

    this.setup = JSON.parse(spec.env[bridgeVariable]);
    this.cwd = spec.cwd;
    this.conversation = new Conversation(spec.args[spec.args.indexOf("--session") + 1], this.scheduler);
    this.simulation.checks.onAgentStart(this);
    await this.take(300);
    void this.#stayConnected();
    await this.until(() => this.assignment);
  }

  /** Makes one call on a connection of its own, and again if the host crashes. */
  async callAs(role, method, params) {
    const result = await this.simulation.call(role, method, params, () => this.isAlive);
    return this.isAlive ? result : never;
  }

  /** Resolves once a host has been told. */
  async report() {
    const { assignment, conversation, progress, said, isAwaiting } = this;
    const usage = conversation.usage(assignment.inheritedEntries);
    const report = {
      prompt: assignment.prompt,
      progress,
      usage,
      said,
      isAwaiting,
      missing: [],
      occupied: false,
    };
    writeFileSync(this.setup.reportFile, JSON.stringify({ ...report, consumed: conversation.messageIds }));
    await this.#connection?.call("bridge.notify", {}).catch(() => {});
  }

  /** Resolves once it may send a request. */
  async obtainPermit({ refusal, loop }) {
    const usage = this.conversation.usage(this.assignment.inheritedEntries);
    this.needsHost ||= Boolean(refusal ?? loop);
    const isAllowed = this.#permit && usage.costUsd < (this.#permit.allowance.costUsd ?? Infinity);
    if (!this.#connection && !this.needsHost && !this.assignment.isHeld && isAllowed) return;

    for (this.#permit = undefined; !this.#permit; ) {
      await this.until(() => this.#connection);
      this.#permit = await this.#connection
        ?.call("bridge.proceed", { usage, refusal, loop })
        .catch(() => undefined);
      if (!this.#permit) await this.take(250);
    }
    this.needsHost = false;
    if (!this.isAlive) await never;
  }

  tellResponse(refusal) {
    if (refusal || this.#permit.isProbe)
      this.#connection?.call("bridge.responded", { refusal }).catch(() => {});
    if (!refusal) this.#permit.isProbe = false;
  }

  async #stayConnected() {
    const { address, secret, isEnvironmentBorrowed } = this.setup;
    const join = { ...address, secret, env: this.simulation.env, isEnvironmentBorrowed, model: "fake/model" };
    const handlers = {
      "bridge.assign": (assignment) => {
        if (assignment.prompt !== this.assignment?.prompt) this.progress = { state: "working" };
        this.assignment = assignment;
        this.wake();
      },
      onHostAnswer: (method) =>
        method === "bridge.proceed" && this.#connection && this.simulation.checks.onPermit(this),
    };

    while (true) {
      const host = await this.simulation.whenUp();
      await this.take(100);
      if (!host.isUp) continue;

      const connection = host.connect("bridge", handlers);
      this.#connection = connection;
      const isWanted = await connection.call("bridge.join", join).catch(() => connection.close());
      if (isWanted === false) return this.kill();

      this.wake();
      await connection.closed;
      this.#connection = undefined;
    }
  }
}
