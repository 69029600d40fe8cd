import type { ChildParams } from "../../api/params.ts";

// The documentation that hover and completion show for the script API.

export interface Described {
  signature?: string;
  text: string;
  /** The snippet that completion inserts. */
  insert?: string;
}

export const globals: Record<string, Described> = {
  runs: { text: "Starts children, and waits for them." },
  args: { text: "The run's arguments, as frozen JSON. The default is `{}`." },
  state: { text: "JSON values that are kept after the run ends. All runs of the same mission share them." },
  emit: { signature: "emit(json): void", text: "Writes a value to the run's log.", insert: "emit($0)" },
};

export const members: Record<string, Record<string, Described> | undefined> = {
  runs: {
    run: {
      signature: "runs.run(key, params): Promise<Result>",
      text: "Starts a child at once. The promise rejects if the child fails. A second call with the same key and params returns the same child.",
      insert: 'run("$1", { agent: "$2", task: "$3" })',
    },
    all: {
      signature: "runs.all([{ key, ...params }]): Promise<Result[]>",
      text: "Starts children in parallel. The results are in the same order, and a failed child has `ok: false`.",
      insert: 'all([\n\t{ key: "$1", agent: "$2", task: "$3" },\n])',
    },
    lanes: {
      signature: "runs.lanes([{ key, stages: [{ key, ...params }] }]): Promise<Lane[]>",
      text: 'Runs lanes in parallel, and the stages of each lane in order. A stage that fails, or returns `verdict: "blocked"`, blocks only its lane.',
      insert: 'lanes([\n\t{ key: "$1", stages: [{ key: "$2", agent: "$3", task: "$4" }] },\n])',
    },
    steer: {
      signature: "runs.steer(key, message, { mode, ackTimeoutMs }): Promise<Receipt>",
      text: "Sends a message to a running child. The receipt's `state` is `delivered`, `queued`, `missed` or `failed`.",
      insert: 'steer("$1", "$2")',
    },
    status: {
      signature: "runs.status(keyOrRunId): Promise<Status>",
      text: "Returns a child's `state`, `error` and `usage`.",
      insert: 'status("$1")',
    },
    ref: {
      signature: "runs.ref(result): string",
      text: "Returns a short reference to a child, without paths.",
      insert: "ref($1)",
    },
    refs: {
      signature: "runs.refs(results): string",
      text: "Returns short references to several children.",
      insert: "refs($1)",
    },
    fail: {
      signature: "runs.fail(message): void",
      text: "Makes the run fail with this message. The script continues, and its return value is still the run's result.",
      insert: 'fail("$1")',
    },
  },
  state: {
    get: {
      signature: "state.get(key): Promise<json>",
      text: "Reads the mission's state.",
      insert: 'get("$1")',
    },
    set: {
      signature: "state.set(key, json): Promise<void>",
      text: "Writes the mission's state.",
      insert: 'set("$1", $2)',
    },
  },
};

export const params: Record<keyof ChildParams, string> = {
  agent: "The agent that does the task.",
  task: "The child's task. Include everything that the child needs to know.",
  resume: 'The `runId` of a child to continue, instead of `agent`. In a lane, use `"previous"`.',
  label: "The child's name in the sidebar.",
  model: "A model that pi lists, with an optional suffix such as `:high`.",
  thinking: "The child's thinking level.",
  context: '`"fork"` starts the child with a copy of the conversation of the run\'s lead.',
  cwd: "The child's working directory, relative to the folder where the run started.",
  skill: "The skills that the child can use, or `false` for none.",
  reads: "The files that the child reads first.",
  worktree: "`true` gives the child its own git worktree. Its changes become a handoff.",
  baseRef: "The branch or tag that the child's worktree starts from.",
  snapshot: "`true` includes your uncommitted changes in the child's worktree.",
  outputSchema: "A JSON Schema for the child's `structuredOutput`.",
  output: "A file in the run's folder where the child's answer is saved.",
  outputMode: 'With `"file-only"`, the result holds the path of the `output` instead of the text.',
  gate: "A shell command that must pass after the child has answered.",
  timeoutMs: "The child fails after this many milliseconds of working time.",
  toolTimeoutMs: "The child fails if one tool call takes this many milliseconds.",
  toolBudget:
    "`{ soft, hard, block }`. After `soft` calls, the child is told to finish. After `hard`, the tools in `block` are refused.",
  backend: "Where the child's pi process runs.",
  interactive: "`true` keeps the child's terminal open after the child has answered.",
  lane: "`{ version: 1, key, mode, sourceRef, claims, outputPaths }`, for display.",
};

export const laneFields = {
  key: "A unique name. A retry uses the key to find earlier work.",
  stages: "The children of the lane, which run one after another.",
};

export const resultFields: Record<string, string> = {
  output: "The child's answer.",
  ok: "Whether the child succeeded.",
  error: "Why the child did not succeed.",
  structuredOutput: "The JSON value that the child returned, if it had an `outputSchema`.",
  runId: "The child's id, which you can pass as `resume`.",
  key: "The child's key.",
  handoff: "`{ state, patchPath, worktreePath }`, if the child had a worktree.",
  outputReference: "The file that the child's `output` was saved in.",
  artifactPaths: "The paths of the child's patch and other files.",
};

export const snippets: Record<string, Described> = {
  "runs: chain": {
    text: "Runs one child, then passes its answer to a second child.",
    insert: `const first = await runs.run("first", { agent: "scout", task: "$1" });
const second = await runs.run("second", { agent: "worker", task: "$2\\\\n\\\\n" + first.output });`,
  },
  "runs: fan out": {
    text: "Runs a child for each item of a list.",
    insert: `const results = await runs.all(
\t["$1", "$2"].map((key) => ({ key, agent: "reviewer", task: "$3 " + key })),
);`,
  },
  "runs: build and review": {
    text: "Runs lanes. Each lane builds in a worktree, must pass a gate, and is then reviewed.",
    insert: `const board = await runs.lanes(
\t["$1", "$2"].map((key) => ({
\t\tkey,
\t\tstages: [
\t\t\t{ key: "build", agent: "worker", task: "$3 " + key, worktree: true, gate: "npm test" },
\t\t\t{ key: "review", agent: "reviewer", task: "Review the changes in this folder." },
\t\t],
\t})),
);`,
  },
};
