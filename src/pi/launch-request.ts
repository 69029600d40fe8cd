import { closeSync, openSync } from "node:fs";
import type { ProcessSpec, Ticket } from "../api/bridge.ts";
import { findCallerPane } from "../client/caller-pane.ts";
import type { Client } from "../client/client.ts";
import { identifySelf } from "../platform/processes.ts";

/** Exchanges a ticket for the attempt's process spec. Resolves to `null` if the ticket is used or revoked. */
export async function redeem(client: Client, ticket: Ticket): Promise<ProcessSpec | null> {
  const pane = findCallerPane(process.env)?.pane;
  const self = await identifySelf();
  return client.call("launcher.redeem", { ...ticket, process: self, parentPid: process.ppid, pane });
}

/** Prepares this process to become the pi that the spec describes. Returns pi's arguments. */
export function enter({ extension, args, cwd, stderrFile }: ProcessSpec): string[] {
  // The terminal closes if pi fails to start, so its errors must go to a file. Node has no dup2, but a new descriptor
  // takes the lowest free number, and execve keeps the first three.
  closeSync(2);
  openSync(stderrFile, "a", 0o600);

  process.chdir(cwd);
  return ["--extension", extension, ...args];
}
