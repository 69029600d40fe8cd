import { setTimeout as sleep } from "node:timers/promises";
import type { ProcessIdentity } from "../../protocol/params.ts";
import { endProcesses } from "../end-processes.ts";
import type { Attempt } from "../store/state.ts";
import { type Charge, ownerOf, seatOf } from "./contact.ts";
import { isGone } from "./presence.ts";

/** A pool gives a session two seconds to end, so only one that is frozen takes this long. */
const leavesWithinMs = 30_000;
const askEveryMs = 50;

/** Ends attempts that are over, and all that they have left running. */
export async function sweep(charge: Charge, attempts: Attempt[]): Promise<void> {
  const owners = attempts.map((attempt) => ownerOf(charge.child, attempt));
  const processes = await Promise.all(attempts.map((attempt) => processToEnd(charge, attempt)));
  await endProcesses(
    { owners, processes: processes.filter((each) => each !== undefined) },
    charge.services.closing,
  );
}

async function processToEnd(charge: Charge, attempt: Attempt): Promise<ProcessIdentity | undefined> {
  const { services, child } = charge;
  const { sharing } = services.backends[attempt.backend];
  const deadline = performance.now() + leavesWithinMs;

  while (sharing) {
    if (await isGone(charge, attempt)) return undefined;
    if (performance.now() > deadline) break;

    sharing.askToLeave(seatOf(child, attempt));
    await sleep(askEveryMs, undefined, { signal: services.closing });
  }
  return attempt.redeemed?.process;
}
