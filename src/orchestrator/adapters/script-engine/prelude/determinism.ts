/** The time at which the latest input reached the script. The script's clock does not move between inputs. */
export const clock = { now: 0 };

/** Makes `Date` and `Math.random` return the same values on every replay. */
export function makeDeterministic(seed: number): void {
  const RealDate = Date;
  RealDate.now = () => clock.now;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length > 0 ? args : [clock.now], newTarget),
    apply: () => new RealDate(clock.now).toString(),
  });
  RealDate.prototype.constructor = Date;

  // A 64-bit linear congruential generator with Knuth's constants, of which the top 53 bits are used.
  // Stored runs are replayed with this generator, so it must never change.
  let state = BigInt(seed);
  Math.random = () => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 11n) / 2 ** 53;
  };
}
