import { spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, open, readFile, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import writeFileAtomic from "write-file-atomic";
import { ownerVariable } from "../protocol/environment.ts";
import { ifMissing } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Environment, ProcessIdentity } from "../protocol/params.ts";
import { identify, liveness } from "../protocol/processes.ts";
import type { Mask } from "../protocol/secrets.ts";
import { sleptSince } from "../protocol/sleep.ts";
import { describeDuration, plainText } from "../protocol/wording.ts";
import { Doorbell } from "./doorbell.ts";
import { endProcesses } from "./end-processes.ts";
import { gitEnvironment } from "./git-environment.ts";

/** A shell command that may run long, such as a set-up or a check. */
export interface Command {
  text: string;
  cwd: string;
  env: Environment;
  /** Marks its processes. */
  owner: string;
  /** Its files are this path with `.log`, `.exit` and `.start`. While they exist it is not run again. */
  stem: string;
  timeoutMs?: number;
  /** Its standard output goes to a file of its own, and only its errors to the log. */
  isSplit?: boolean;
}

export type CommandEnd =
  | { type: "succeeded" }
  /** The cause completes a sentence that starts with the command. */
  | { type: "failed"; cause: string; wasKilled?: boolean }
  /** An earlier host started it, and it died without leaving its exit status. */
  | { type: "lost" };

interface Start {
  at: number;
  /** Absent if it was gone before we could look. */
  process?: ProcessIdentity;
}

const lookEveryMs = 100;
const longestSecretBytes = 16 * 1024;
const wrapper = '/bin/sh -c "$1"; echo $? > "$2"';

export function stdoutOf(stem: string): string {
  return `${stem}.out`;
}

export function logOf(stem: string): string {
  return `${stem}.log`;
}

/**
 * Runs a command detached, or rejoins it if an earlier host did. Aborting only stops the wait, since a closing
 * host must leave it at work. What it leaves running is for the caller to end.
 */
export async function runCommand(command: Command, signal: AbortSignal): Promise<CommandEnd> {
  const { stem, owner, timeoutMs = Infinity } = command;
  const doorbell = new Doorbell();
  const isRejoined = existsSync(logOf(stem));
  const start = isRejoined ? await readStart(stem) : await startCommand(command, () => doorbell.ring());
  let [since, lookedAt] = [start.at, Date.now()];

  while (true) {
    signal.throwIfAborted();
    since += sleptSince(lookedAt);
    lookedAt = Date.now();

    // In this order: once it is known to be dead, its exit status is final.
    const isDead = !start.process || (await liveness(start.process)) === "dead";
    const status = (await readFile(`${stem}.exit`, "utf8").catch(ifMissing))?.trim();
    if (status === "0") return { type: "succeeded" };
    if (status) return { type: "failed", cause: `exited with status ${status}` };
    if (isDead)
      return isRejoined ? { type: "lost" } : { type: "failed", cause: "was killed", wasKilled: true };

    const isLate = lookedAt - since > timeoutMs;
    const files = await Promise.all([logOf(stem), stdoutOf(stem)].map((file) => stat(file).catch(ifMissing)));
    if (isLate || files.some((file) => file && file.size > limits.commandOutputBytes)) {
      await endProcesses({ owners: [owner] }, signal);
      const cause = isLate ? `ran for over ${describeDuration(timeoutMs)}` : "printed over 64 MiB";
      return { type: "failed", cause };
    }
    await doorbell.wait(lookEveryMs);
  }
}

/** Ends what is left of a command and removes its files, so that it can be run afresh. */
export async function forgetCommand(
  { stem, owner }: Pick<Command, "stem" | "owner">,
  signal: AbortSignal,
): Promise<void> {
  if (!existsSync(logOf(stem))) return;

  await endProcesses({ owners: [owner] }, signal);
  for (const file of [`${stem}.exit`, `${stem}.start`, stdoutOf(stem), logOf(stem)])
    await rm(file, { force: true });
}

/** The last of what a command printed, which is where it says what went wrong. */
export async function outputTail(file: string, characters: number, mask: Mask): Promise<string> {
  const { size } = await stat(file);
  // More is read than is kept, so that the cut leaves no part of a secret unmasked.
  const tail = await text(
    createReadStream(file, { start: Math.max(0, size - characters - longestSecretBytes) }),
  );
  return mask(plainText(tail)).slice(-characters).toWellFormed().trim();
}

async function startCommand(
  { text, cwd, env, owner, stem, isSplit }: Command,
  onExit: () => void,
): Promise<Start> {
  await mkdir(dirname(stem), { recursive: true, mode: 0o700 });
  const forGit = await gitEnvironment(env, cwd);
  const log = await open(logOf(stem), "a", 0o600);
  const stdout = isSplit ? await open(stdoutOf(stem), "a", 0o600) : log;

  // macOS hides the environment of its own shells, so the mark is this one's name too.
  const shell = spawn("/bin/sh", ["-c", wrapper, `${ownerVariable}=${owner}`, text, `${stem}.exit`], {
    cwd,
    env: { ...env, ...forGit, PWD: cwd, [ownerVariable]: owner },
    detached: true,
    stdio: ["ignore", stdout.fd, log.fd],
  });
  shell.once("exit", onExit).unref();
  await once(shell, "spawn").finally(() => Promise.all([log.close(), stdout.close()]));

  const start = { at: Date.now(), process: await identify(shell.pid as number) };
  await writeFileAtomic(`${stem}.start`, JSON.stringify(start));
  return start;
}

async function readStart(stem: string): Promise<Start> {
  return JSON.parse((await readFile(`${stem}.start`, "utf8").catch(ifMissing)) ?? '{"at":0}') as Start;
}
