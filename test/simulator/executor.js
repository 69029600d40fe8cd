import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { ownerOf } from "../../src/orchestrator/domain/state.ts";
import { sleep } from "../../src/orchestrator/ports/clock.ts";
import { logOf } from "../../src/orchestrator/storage/layout.ts";
import { FakeAgent } from "./agent.js";

/** The processes of the simulated machine. They outlive a host, and die when the machine restarts. */
export class Machine {
  boot = 0;
  /** The agents and commands that are alive. */
  processes = new Set();
  /** Every command that has been started, by the stem of its files. */
  commands = new Map();
  #lastPid = 0;

  newIdentity() {
    return { pid: ++this.#lastPid, startedAt: "0", boot: String(this.boot) };
  }

  get agents() {
    return [...this.processes].filter((each) => each instanceof FakeAgent);
  }

  restart() {
    this.boot++;
    for (const each of this.processes) each.kill();
  }
}

/** A gate. Its text is `check NAME`, or `check NAME flaky` for one that fails the first time. */
class FakeCommand {
  constructor({ scheduler, machine, history }, { text, owner, stem }) {
    Object.assign(this, { scheduler, machine, owner });
    const [, name, isFlaky] = text.split(" ");
    mkdirSync(dirname(stem), { recursive: true });
    writeFileSync(logOf(stem), "output\n");
    machine.processes.add(this);

    const finish = () => {
      const fails = isFlaky && history.isFirst(`gate ${name}`);
      this.end = fails ? { type: "failed", cause: "exited with status 1" } : { type: "succeeded" };
      if (!fails) history.passedGates.add(logOf(stem));
      this.kill();
    };
    scheduler.after(scheduler.random() * 1500, finish, this);
  }

  kill() {
    this.scheduler.drop(this);
    this.machine.processes.delete(this);
  }
}

/** The `Executor` port for one host. */
export function fakeExecutor(simulation, host) {
  const { machine, scheduler } = simulation;
  // The real executor's questions about processes never reject, so after a crash these never settle.
  const perform = (name, effect) =>
    host.perform(name, effect, { canFail: false }).catch(() => new Promise(() => {}));
  const isAlive = ({ pid }) => machine.agents.some(({ identity }) => identity.pid === pid);
  const ownedBy = (owners) => [...machine.processes].filter(({ owner }) => owners.includes(owner));
  const end = (owners) =>
    perform("end processes", () => {
      for (const each of ownedBy(owners)) each.kill();
    });
  const clock = { after: (ms, callback) => scheduler.after(ms, callback, host) };

  return {
    obstacle: () => undefined,
    warmUp() {},
    release: async () => {},
    start: (child, attempt, { ticket }) =>
      perform("start agent", () => void new FakeAgent(simulation, ticket, ownerOf(child, attempt))),
    isStarting: (child, attempt) => perform("look", () => ownedBy([ownerOf(child, attempt)]).length > 0),
    hasExited: (_child, { redeemed }) => perform("look", () => !redeemed || !isAlive(redeemed.process)),
    circumstancesOfExit: async (_child, { redeemed }) => ({
      hasMachineRestarted: redeemed.process.boot !== String(machine.boot),
    }),
    endAttempts: (child, attempts) => end(attempts.map((attempt) => ownerOf(child, attempt))),
    liveness: (identity) => perform("look", () => (isAlive(identity) ? "alive" : "dead")),
    hasProcesses: ({ owners }) => perform("look", () => ownedBy(owners).length > 0),
    endProcesses: ({ owners }) => end(owners),
    forgetCommand: async () => {},

    async runCommand(command, signal) {
      const isRejoined = machine.commands.has(command.stem);
      if (!isRejoined)
        await perform("start command", () =>
          machine.commands.set(command.stem, new FakeCommand(simulation, command)),
        );

      const started = machine.commands.get(command.stem);
      while (machine.processes.has(started)) await sleep(clock, 300, signal);
      signal.throwIfAborted();
      return (
        started.end ??
        (isRejoined ? { type: "lost" } : { type: "failed", cause: "was killed", wasKilled: true })
      );
    },
  };
}
