const signals = ["SIGINT", "SIGTERM"] as const;

/**
 * Calls back on Ctrl-C, or on the SIGTERM with which CI cancels a job. The same signal a second time ends the
 * process at once.
 */
export function onCancel(callback: () => void): void {
  for (const signal of signals) process.once(signal, callback);
}
