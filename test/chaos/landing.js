import { watch } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, signal } from "../support/processes.js";

/** Cuts the power as a command writes to the checkout, and then starts a host. Returns whether it caught the command. */
export async function cutShort(world, args, afterMs) {
  const serve = await world.serve();

  const written = Promise.withResolvers();
  const watcher = watch(world.root, (_event, name) => name !== ".git" && written.resolve(true));
  const command = world.cli(...args);
  const isCaught = await Promise.race([written.promise, command.then(() => false)]);
  watcher.close();

  await sleep(afterMs);
  for (const { pid } of [serve, command]) signal(pid, "SIGSTOP");
  await world.killEverything();

  await world.cli("status");
  await eventually("the next host is done", () => world.processes().length === 0);
  return isCaught;
}
