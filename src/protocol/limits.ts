const MiB = 1024 * 1024;

export const limits = {
  /** Each of a script, a task and a run's args. */
  inputBytes: MiB,
  defaultConcurrency: 8,
  defaultMaxChildren: 64,
  maxChildren: 4096,
  /** Launches refused in one run, so that a script cannot try for ever. */
  refusals: 256,
  scriptMemoryBytes: 128 * MiB,
  /** Script time between two awaits. */
  scriptStepMs: 5000,
  /** `emit` and `console` together, for one run. */
  scriptLogLines: 10_000,
  scriptLogCharacters: 4 * MiB,
  /** What one set-up or check may print. */
  commandOutputBytes: 64 * MiB,
  /** One side of one file in the diff editor. */
  viewedFileBytes: 50 * MiB,
} as const;
