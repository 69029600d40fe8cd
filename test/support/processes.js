import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { execaSync } from "execa";

/** Waits for something that sends no event, such as the exit of a process that is not our child. */
export async function eventually(what, check, limitMs = 45_000) {
  const deadline = performance.now() + limitMs;

  while (true) {
    const value = await check();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await sleep(25);
  }
}

function table() {
  const flags = process.platform === "darwin" ? "-xEww" : "-eww";
  const { stdout } = execaSync("ps", [flags, "-o", "pid=,state=,command="]);

  return [...stdout.matchAll(/^ *(\d+) +([^Z ])\S* +(.*)$/gm)].map(([, pid, , command]) => ({
    pid: Number(pid),
    command,
  }));
}

function environmentOf({ pid, command }) {
  try {
    return process.platform === "darwin"
      ? command.split(" ")
      : readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
  } catch {
    return [];
  }
}

/** Whatever a test has started, directly or not, has its scratch home. */
export function processesWithHome(home) {
  return table().flatMap((entry) => {
    const env = environmentOf(entry);
    const owner = env.find((line) => line.startsWith("PI_LANES_OWNER="))?.split("=")[1];
    return env.includes(`HOME=${home}`) ? [{ ...entry, owner }] : [];
  });
}

export function isAlive(pid) {
  return table().some((entry) => entry.pid === pid);
}

export function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

export async function kill(pid) {
  signal(pid, "SIGKILL");
  await eventually(`process ${pid} is gone`, () => !isAlive(pid));
}
