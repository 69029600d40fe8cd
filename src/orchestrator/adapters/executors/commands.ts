import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, open, readFile, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { sleptSince } from "../../../base/awake-time.ts";
import { ifMissing } from "../../../base/errors.ts";
import { limits } from "../../../base/limits.ts";
import { describeDuration } from "../../../base/text.ts";
import { endProcesses } from "../../../platform/end-processes.ts";
import { ownerVariable } from "../../../platform/environment.ts";
import type { ProcessIdentity } from "../../../platform/processes.ts";
import { identify, liveness } from "../../../platform/processes.ts";
import { gitEnvironment } from "../../git/environment.ts";
import type { Command, CommandEnd } from "../../ports/executor.ts";
import { WakeSignal } from "../../ports/wake-signal.ts";
import { logOf, stdoutOf } from "../../storage/layout.ts";
import { systemClock } from "../system-clock.ts";

interface Start {
  at: number;
  /** Absent if the process exited before we could identify it. */
  process?: ProcessIdentity;
}

const lookEveryMs = 100;
const wrapper = '/bin/sh -c "$1"; echo $? > "$2"';

/** Runs a command in a detached shell. The shell writes the exit status to a file, so it can outlive the host. */
export async function runCommand(command: Command, signal: AbortSignal): Promise<CommandEnd> {
  const { stem, owner, timeoutMs = Infinity } = command;
  const wakeSignal = new WakeSignal(systemClock);
  const isRejoined = existsSync(logOf(stem));
  const start = isRejoined ? await readStart(stem) : await startCommand(command, () => wakeSignal.notify());
  let [since, lookedAt] = [start.at, Date.now()];

  while (true) {
    signal.throwIfAborted();
    since += sleptSince(lookedAt, Date.now());
    lookedAt = Date.now();

    // The order matters: the exit status is final only after the process is known to be dead.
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
    await wakeSignal.wait(lookEveryMs);
  }
}

export async function forgetCommand(
  { stem, owner }: Pick<Command, "stem" | "owner">,
  signal: AbortSignal,
): Promise<void> {
  if (!existsSync(logOf(stem))) return;

  await endProcesses({ owners: [owner] }, signal);
  for (const file of [`${stem}.exit`, `${stem}.start`, stdoutOf(stem), logOf(stem)])
    await rm(file, { force: true });
}

async function startCommand(
  { text, cwd, env, owner, stem, isSplit }: Command,
  onExit: () => void,
): Promise<Start> {
  await mkdir(dirname(stem), { recursive: true, mode: 0o700 });
  const forGit = await gitEnvironment(env, cwd);
  const log = await open(logOf(stem), "a", 0o600);
  const stdout = isSplit ? await open(stdoutOf(stem), "a", 0o600) : log;

  // macOS hides the environment of its own shells, so the mark is also passed as this shell's name.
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
