import { setImmediate } from "node:timers/promises";

/** Returns a function that gives the same numbers from 0 up to 1 for the same seed. */
export function randomNumbers(seed) {
  let state = seed >>> 0;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/**
 * The simulation's only source of time and order. Everything that takes time is an event here. Events run one at a
 * time, and all the promises that one resolves run before the next, so a seed always gives the same sequence.
 */
export class Scheduler {
  /** Milliseconds for which the machine has been awake. */
  elapsed = 0;
  /** It is later than any real file's time stamp, so comparing the two always has the same result. */
  #start = Date.parse("2100-01-01T00:00Z");
  /** The next event is the last. */
  #events = [];

  constructor(seed) {
    this.random = randomNumbers(seed);
  }

  get now() {
    return this.#start + this.elapsed;
  }

  /** Returns a function that cancels the event. `drop` cancels all the events of one owner. */
  after(ms, callback, owner) {
    const event = { at: this.elapsed + Math.max(0, Math.ceil(ms)), callback, owner };
    this.#events.splice(this.#events.findLastIndex(({ at }) => at > event.at) + 1, 0, event);
    return () => {
      event.callback = undefined;
    };
  }

  /** Most operations are quick and a few are slow, which changes the order of what happens at about the same time. */
  soon(callback, owner) {
    return this.after(this.random() < 0.04 ? this.random() * 60 : this.random() * 2, callback, owner);
  }

  drop(owner) {
    this.#events = this.#events.filter((event) => event.owner !== owner);
  }

  /** The wall clock jumps and no timer moves, as when the machine sleeps. */
  sleep(ms) {
    this.#start += ms;
  }

  /** Runs events until the condition holds or the time has passed. Returns whether the condition holds. */
  async run(ms, condition = () => false) {
    const end = this.elapsed + ms;
    await setImmediate();

    while (!condition()) {
      if (!(this.#events.at(-1)?.at <= end)) {
        this.elapsed = end;
        return false;
      }
      const { at, callback } = this.#events.pop();
      if (!callback) continue;
      this.elapsed = at;
      callback();
      await setImmediate();
    }
    return true;
  }
}
