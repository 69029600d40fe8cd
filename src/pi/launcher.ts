import { closeSync, openSync } from "node:fs";
import { Client } from "../protocol/client.ts";
import { terminalEnvironment } from "../protocol/environment.ts";
import { hasCode, messageOf } from "../protocol/errors.ts";
import { giveWay, identify } from "../protocol/processes.ts";

/**
 * What a backend starts: it trades a one-time ticket for an environment and a command line, and becomes
 * pi under the same pid. With a ticket that is spent or revoked, as in a revived terminal, it does nothing.
 */
async function launch([store = "", run = "", key = "", attempt = "", ticket = ""]: string[]): Promise<void> {
  await giveWay();

  const self = await identify(process.pid);
  if (!self) throw new Error("Cannot identify this process.");

  const client = new Client({ store, role: "launcher", giveUpMs: 5000 });
  const order = await client
    .call("launcher.redeem", {
      run,
      key,
      attempt: Number(attempt),
      ticket,
      process: self,
      parentPid: process.ppid,
    })
    .catch((error: unknown) => {
      // The next host will find this ticket unused, and issue another.
      if (hasCode(error, "host_unreachable")) return null;
      throw error;
    });
  client.close();
  if (!order) return;

  // A pi that fails to start takes its terminal with it, so its complaint must go to a file. Node has
  // no dup2, but a new descriptor takes the lowest free number, and execve keeps the first three.
  closeSync(2);
  openSync(order.stderrFile, "a", 0o600);

  process.chdir(order.cwd);
  const env = { ...order.env, ...terminalEnvironment(process.env), PWD: order.cwd };
  process.execve?.(order.file, [order.file, ...order.args], env);
}

launch(process.argv.slice(2)).catch((error: unknown) => {
  console.error(`Pi Lanes could not start pi: ${messageOf(error)}`);
  process.exitCode = 1;
});
