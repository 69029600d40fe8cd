const systemError = (code, text, syscall) => Object.assign(new Error(`${code}: ${text}`), { code, syscall });

/** Decides what goes wrong, and when. */
export class Faults {
  /** It is set while the provider refuses every request. */
  outage;
  isDiskFull = false;
  hasInjectedError = false;
  /** How long the host stays down after the last crash. */
  downMs = 0;
  #effectsUntilError = Infinity;
  #crashes;
  #effectsSinceCrash = 0;

  constructor(simulation, crashes) {
    this.simulation = simulation;
    this.#crashes = [...crashes];
  }

  /** Returns what happens at an effect of the host: nothing, an error, or a crash before or after the effect. */
  atEffect(name, { needsSpace, canFail }) {
    const [crash] = this.#crashes;
    // Most effects are reads, so most crashes count only the effects that change something.
    const counts = crash?.at
      ? name === crash.at
      : crash?.isAtAnyEffect || needsSpace || /^(start|end|git)/.test(name);
    if (crash && counts && this.#effectsSinceCrash++ >= crash.effects) {
      this.simulation.trace(`crash ${crash.isAfter ? "after" : "before"} ${name}`);
      this.#crashes.shift();
      this.#effectsSinceCrash = 0;
      this.downMs = crash.downMs;
      return crash.isAfter ? "crashAfter" : "crashBefore";
    }

    if (needsSpace && this.isDiskFull) return systemError("ENOSPC", "No space left on device", name);
    if (!canFail || name === "close" || this.#effectsUntilError-- > 0) return undefined;
    this.simulation.trace(`I/O error at ${name}`);
    this.#effectsUntilError = Infinity;
    this.hasInjectedError = true;
    return systemError("EIO", "Input/output error", name);
  }

  /** The faults that a scenario can name. `number` is a random number from 0 to 99. */
  actions = {
    providerOutage: (number) => {
      const { scheduler } = this.simulation;
      const ms = [500, 5000, 90_000][number % 3];
      const outage = { retryAt: number % 2 ? scheduler.now + ms : undefined };
      this.outage = outage;
      scheduler.after(ms, () => {
        if (this.outage === outage) this.outage = undefined;
      });
    },
    fullDisk: (number) => {
      this.isDiskFull = true;
      this.simulation.scheduler.after(number * 60, () => {
        this.isDiskFull = false;
      });
    },
    ioError: (number) => {
      this.#effectsUntilError = number % 40;
    },
    killProcess: (number) => {
      const { processes } = this.simulation.machine;
      [...processes][number % processes.size]?.kill();
    },
    restartMachine: (number) => {
      const { machine, host, scheduler } = this.simulation;
      this.downMs = 1000;
      host.crash();
      machine.restart();
      if (number % 3 === 0) scheduler.sleep(30 * 3_600_000);
    },
    sleep: () => this.simulation.scheduler.sleep(8 * 3_600_000),
  };

  crashAfterNextEntry() {
    this.#crashes.unshift({ at: "journal", effects: 0, isAfter: true, downMs: 10 });
  }

  stopCrashes() {
    this.#crashes = [];
  }

  stopErrors() {
    this.#effectsUntilError = Infinity;
  }
}
