import { closeSync, openSync } from "node:fs";
import type { ProcessSpec, Ticket } from "../api/bridge.ts";
import { findCallerPane } from "../client/caller-pane.ts";
import type { Client } from "../client/client.ts";
import { identifySelf } from "../platform/processes.ts";

// How a process becomes an attempt.

/** `null` for a ticket that is spent or revoked. */
export async function redeem(client: Client, ticket: Ticket): Promise<ProcessSpec | null> {
  const pane = findCallerPane(process.env)?.pane;
  return client.call("launcher.redeem", {
    ...ticket,
    process: await identifySelf(),
    parentPid: process.ppid,
    pane,
  });
}

/** Makes the whole process ready to be the order's pi. Gives pi's arguments. */
export function enter({ extension, args, cwd, stderrFile }: ProcessSpec): string[] {
  // A pi that fails to start takes its terminal with it, so its complaint must go to a file. Node has
  // no dup2, but a new descriptor takes the lowest free number, and execve keeps the first three.
  closeSync(2);
  openSync(stderrFile, "a", 0o600);

  process.chdir(cwd);
  return ["--extension", extension, ...args];
}
