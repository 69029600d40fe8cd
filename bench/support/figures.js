import { readFileSync } from "node:fs";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Adds up a value from a /proc file of each process. Linux only. */
function total(processes, file, read) {
  return processes.reduce((sum, { pid }) => {
    try {
      return sum + read(readFileSync(`/proc/${pid}/${file}`, "utf8"));
    } catch {
      // The process has exited.
      return sum;
    }
  }, 0);
}

/** Returns the proportional set size, which counts shared pages once. */
export const memoryMiB = (processes) =>
  total(processes, "smaps_rollup", (text) => Number(/^Pss: +(\d+)/m.exec(text)[1]) / 1024);

/** Returns the user and system time, which Linux counts in hundredths of a second. */
export const cpuMs = (processes) =>
  total(processes, "stat", (text) => {
    const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
    return (Number(fields[11]) + Number(fields[12])) * 10;
  });
