// An extension that shares the extension host with ours, and records that host's longest stall.
const { readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { commands } = require("vscode");

const tickMs = 5;

/** Returns the CPU time that this thread has used. Linux only. */
const busyMs = () => Number(readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]) / 1e6;

exports.activate = () => {
  const longest = { stallMs: 0, busyMs: 0 };
  let timer;

  commands.registerCommand("probe.start", () => {
    let last = [performance.now(), busyMs()];
    timer = setInterval(() => {
      const now = [performance.now(), busyMs()];
      longest.stallMs = Math.max(longest.stallMs, now[0] - last[0] - tickMs);
      longest.busyMs = Math.max(longest.busyMs, now[1] - last[1]);
      last = now;
    }, tickMs);
  });
  commands.registerCommand("probe.stop", () => {
    clearInterval(timer);
    writeFileSync(join(process.env.HOME, "probe.json"), JSON.stringify(longest));
  });
};
