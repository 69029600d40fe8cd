import { oneLine } from "../../base/text.ts";
import type { Command, CommandEnd, Executor } from "../ports/executor.ts";
import type { Run } from "../state/run.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { failIfUnattended } from "./unattended.ts";

interface NamedCommand extends Omit<Command, "stem"> {
  /** Unique in its run. */
  name: string;
  /** The key of the child whose gate it is. */
  child?: string;
}

/**
 * Runs a gate or a host command, which may have effects that must not happen twice. If the command dies without an exit
 * status, this waits until the user asks to run it again. Aborting the signal leaves the command running.
 */
export async function runOnce(
  executor: Executor,
  run: Run,
  { name, child, ...command }: NamedCommand,
  signal: AbortSignal,
): Promise<{ end: Exclude<CommandEnd, { type: "lost" }>; stem: string }> {
  const { commands } = run.state;

  while (true) {
    await run.until(() => !commands.get(name)?.message, signal);
    const stem = run.layout.command(name, commands.get(name)?.reruns);
    const end = await executor.runCommand({ ...command, stem }, signal);

    await executor.endProcesses({ owners: [command.owner] }, signal);
    if (end.type === "succeeded" || (end.type === "failed" && !end.wasKilled)) return { end, stem };

    signal.throwIfAborted();
    const message = `The ${child ? "gate" : "command"} "${oneLine(command.text, 80)}" died without an exit status, so its outcome is unknown. Resume to run it again, or stop.`;
    const paused: Entry[] = child
      ? [{ type: "child.paused", key: child, pause: { cause: "gate", message } }]
      : [];
    run.record({ type: "command.lost", name, message, child }, ...paused);
    failIfUnattended(run, message, child === undefined ? undefined : run.child(child));
  }
}
