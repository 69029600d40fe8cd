import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ifMissing } from "../../protocol/errors.ts";
import type { ProcessIdentity } from "../../protocol/params.ts";
import { endProcesses } from "../end-processes.ts";
import type { Attempt } from "../store/state.ts";
import { type Charge, ownerOf, seatOf } from "./contact.ts";
import { isGone } from "./presence.ts";

/** A pool gives a session two seconds to end, so only one that is frozen takes this long. */
const leavesWithinMs = 30_000;
const askEveryMs = 50;

type Swept = Pick<Charge, "services" | "run" | "child">;

/** Ends attempts that are over, and all that they have left running. */
export async function sweep(charge: Swept, attempts: Attempt[]): Promise<void> {
  const owners = attempts.map((attempt) => ownerOf(charge.child, attempt));
  const processes = await Promise.all(attempts.map((attempt) => processToEnd(charge, attempt)));
  const pis = processes.filter((each) => each !== undefined);
  const shells = await Promise.all(attempts.map((attempt) => shellsOf(charge, attempt)));

  // pi holds this lock while it refreshes a login. Killed then, it would lose the new token and log the user out.
  const authLock = join(charge.run.state.spec.agentDirectory, "auth.json.lock");
  const spared = (): number[] => (existsSync(authLock) ? pis.map(({ pid }) => pid) : []);
  await endProcesses({ owners, processes: [...pis, ...shells.flat()], spared }, charge.services.closing);
}

/** A shell may hide the environment that marks it as ours, as every shell does on macOS, so the bridge records each. */
async function shellsOf({ run, child }: Swept, { number }: Attempt): Promise<ProcessIdentity[]> {
  const text = (await readFile(run.layout.shells(child.plan, number), "utf8").catch(ifMissing)) ?? "";
  // A crash may have cut a line short.
  const lines = text.split("\n").filter((line) => /^\{[^{]*\}$/.test(line));
  return lines.map((line) => JSON.parse(line) as ProcessIdentity);
}

async function processToEnd(charge: Swept, attempt: Attempt): Promise<ProcessIdentity | undefined> {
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
