import { hasCode, messageOf } from "../base/errors.ts";
import { Client } from "../client/client.ts";
import { terminalEnvironment } from "../platform/environment.ts";
import { identifySelf, lowerPriority } from "../platform/processes.ts";
import { enter, redeem } from "./launch-request.ts";

/**
 * Runs in a terminal. Exchanges the one-time ticket of an attempt, a spare or a main for an environment and a command
 * line, and becomes pi under the same pid. Does nothing if the ticket is used or revoked, as in a restored terminal.
 */
async function launch([store = "", ticket = "", run, key = "", attempt]: string[]): Promise<void> {
  await lowerPriority();

  const client = new Client({ store, role: "launcher", giveUpMs: 5000 });
  const asking = run
    ? redeem(client, { run, key, attempt: Number(attempt), ticket })
    : client.call("launcher.collect", { ticket, process: await identifySelf() });
  const spec = await asking.catch((error: unknown) => {
    // The next host will find this ticket unused, and issue another.
    if (hasCode(error, "host_unreachable")) return null;
    throw error;
  });
  client.close();
  if (!spec) return;

  const env = { ...spec.env, ...terminalEnvironment(process.env), PWD: spec.cwd };
  if (!process.execve) throw new Error(`Node ${process.versions.node} is too old. Update it, or VS Code.`);
  process.execve(spec.file, [spec.file, ...enter(spec)], env);
}

launch(process.argv.slice(2)).catch((error: unknown) => {
  console.error(`Pi Lanes could not start pi: ${messageOf(error)}`);
  process.exitCode = 1;
});
