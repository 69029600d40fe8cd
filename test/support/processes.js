import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { execaSync } from "execa";

/** Waits for something that sends no event, such as the exit of a process that is not our child. */
export async function eventually(what, check, limitMs = 45_000) {
  const deadline = performance.now() + limitMs;

  // A look may start a process, and those that find nothing take the cores from what they wait for.
  for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 1.5, 250)) {
    const value = await check();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await sleep(pauseMs);
  }
}

function psTable() {
  const { stdout } = execaSync("ps", ["-xEww", "-o", "pid=,state=,command="]);

  return [...stdout.matchAll(/^ *(\d+) +([^Z ])\S* +(.*)$/gm)].map(([, pid, , command]) => ({
    pid: Number(pid),
    command,
    env: command.split(" "),
  }));
}

/** Tests ask for this many times a second, and starting `ps` would cost more than all else that they do. */
function procTable(names = readdirSync("/proc")) {
  return names.flatMap((name) => {
    try {
      if (!/^\d+$/.test(name) || /\) [ZX] /.test(readFileSync(`/proc/${name}/stat`, "utf8"))) return [];
      const [command, env] = ["cmdline", "environ"].map((file) =>
        readFileSync(`/proc/${name}/${file}`, "utf8").split("\0"),
      );
      return { pid: Number(name), command: command.join(" ").trim(), env };
    } catch {
      // It has gone, or is another user's.
      return [];
    }
  });
}

const table = process.platform === "darwin" ? psTable : procTable;

/** Whatever a test has started, directly or not, has its scratch home. */
export function processesWithHome(home) {
  return table().flatMap(({ env, ...entry }) => {
    const [owner, warmProcess] = ["OWNER", "WARM"].map(
      (name) => env.find((line) => line.startsWith(`PI_LANES_${name}=`))?.split("=")[1],
    );
    return env.includes(`HOME=${home}`) ? [{ ...entry, owner, warmProcess }] : [];
  });
}

export function isAlive(pid) {
  return table([String(pid)]).some((entry) => entry.pid === pid);
}

export function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** On Linux a dying process stops showing its environment, and its first thread ends, before its sockets close. */
function isStillDying(pid) {
  try {
    const isZombie = /\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
    return !isZombie || readdirSync(`/proc/${pid}/task`).length > 1;
  } catch {
    return false;
  }
}

export async function kill(pid) {
  signal(pid, "SIGKILL");
  await eventually(`process ${pid} is gone`, () => !isAlive(pid) && !isStillDying(pid));
}
