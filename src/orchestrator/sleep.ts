/** Whoever asks `sleptSince` must look at the clock at least this often. */
export const heartbeatMs = 10_000;

/** A clock that has jumped means that the machine slept. Nothing ran then, so it counts against no deadline. */
export function sleptSince(lastLook: number): number {
  const gap = Date.now() - lastLook;
  return gap > 3 * heartbeatMs ? gap : 0;
}
