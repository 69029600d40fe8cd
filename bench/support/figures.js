import { readFileSync } from "node:fs";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Of processes, some of which may have gone. Linux only. */
function total(processes, file, read) {
  return processes.reduce((sum, { pid }) => {
    try {
      return sum + read(readFileSync(`/proc/${pid}/${file}`, "utf8"));
    } catch {
      return sum;
    }
  }, 0);
}

/** Proportional set size, which counts shared pages once. */
export const memoryMiB = (processes) =>
  total(processes, "smaps_rollup", (text) => Number(/^Pss: +(\d+)/m.exec(text)[1]) / 1024);

/** User and system time, which Linux counts in hundredths of a second. */
export const cpuMs = (processes) =>
  total(processes, "stat", (text) => {
    const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
    return (Number(fields[11]) + Number(fields[12])) * 10;
  });
