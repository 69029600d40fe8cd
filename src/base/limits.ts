const MiB = 1024 * 1024;

export const limits = {
  /** The size of a script, of a task, and of a run's args. */
  inputBytes: MiB,
  /** One message to the host, which may hold a script, a task and args, all escaped. */
  messageBytes: 16 * MiB,
  defaultConcurrency: 8,
  defaultMaxChildren: 64,
  maxChildren: 4096,
  /** Refused launches in one run. Without this limit, a script could retry forever. */
  refusals: 256,
  /** For one call of `runs.lanes`. */
  lanes: 32,
  stagesPerLane: 16,
  stages: 64,
  /** The number and the total size of the steers, statuses, host commands and uses of `state` in one run. */
  requests: 10_000,
  requestCharacters: 64 * MiB,
  /** Steers that one child has not read yet. */
  queuedSteers: 32,
  /** Questions and updates from one attempt. The size limit also applies to a message between leads. */
  childMessages: 100,
  childMessageCharacters: 16 * 1024,
  /** A lead, its children and theirs. */
  defaultMaxDepth: 2,
  defaultSpares: 1,
  /** In one project, whatever its runs ask for. */
  spares: 4,
  /** Live mains that other mains have opened, in one project. */
  openedMains: 2,
  /** Messages that one lead has not read, and messages that it may send before the user next writes to it. */
  unreadMessages: 32,
  unattendedMessages: 50,
  schedules: 100,
  defaultMaxCostUsd: 50,
  /** What models without prices may use in a run that has a dollar limit and no token limit. */
  unpricedTokens: 50_000_000,
  defaultNoProgressLimit: 15,
  defaultProviderWaitMs: 6 * 60 * 60 * 1000,
  unattendedProviderWaitMs: 15 * 60 * 1000,
  /** How long a run waits for an address that has never answered it. */
  unreachableWaitMs: 2 * 60 * 1000,
  /** A run or a merge train that has been interrupted for longer than this waits for the user. */
  staleAfterMs: 24 * 60 * 60 * 1000,
  /** How long a pi that is being stopped may take to save a refreshed login. */
  loginRefreshMs: 60_000,
  defaultAttentionAfterMs: 10 * 60 * 1000,
  missionStateBytes: 256 * 1024,
  frontmatterCharacters: 64 * 1024,
  /** Levels of nesting in JSON, such as args or a result. */
  jsonDepth: 100,
  /** For checking a script, or a value against a schema. */
  checkMs: 3000,
  schemaCharacters: 64 * 1024,
  commandCharacters: 16 * 1024,
  /** What a gate may print as its JSON. */
  gateJsonBytes: MiB,
  scriptMemoryBytes: 128 * MiB,
  /** Script time between two awaits. */
  scriptStepMs: 5000,
  /** `emit` and `console` together, for one run. */
  scriptLogLines: 10_000,
  scriptLogCharacters: 4 * MiB,
  /** What one set-up, check, gate or host command may print. */
  commandOutputBytes: 64 * MiB,
  /** Node fires a timer at once if its delay is longer. */
  timerMs: 2 ** 31 - 1,
  /** One side of one file in the diff editor. */
  viewedFileBytes: 50 * MiB,
} as const;
