import type { ChildParams } from "../../api/params.ts";

// What hover and completion say of the names that a script sees.

export interface Described {
  /** Shown as code. */
  signature?: string;
  text: string;
  /** What completing it inserts, as a snippet. */
  insert?: string;
}

export const globals: Record<string, Described> = {
  runs: { text: "Starts children, and waits for them." },
  args: { text: "The run's arguments, as frozen JSON. The default is `{}`." },
  state: { text: "JSON that outlasts the run, and is shared by the runs of its mission." },
  emit: { signature: "emit(json): void", text: "Writes a value to the run's log.", insert: "emit($0)" },
};

export const members: Record<string, Record<string, Described> | undefined> = {
  runs: {
    run: {
      signature: "runs.run(key, params): Promise<Result>",
      text: "Starts a child at once. It rejects if the child fails. The same key with the same params is the same child.",
      insert: 'run("$1", { agent: "$2", task: "$3" })',
    },
    all: {
      signature: "runs.all([{ key, ...params }]): Promise<Result[]>",
      text: "Starts children side by side. The results are in the same order, and a failed child has `ok: false`.",
      insert: 'all([\n\t{ key: "$1", agent: "$2", task: "$3" },\n])',
    },
    lanes: {
      signature: "runs.lanes([{ key, stages: [{ key, ...params }] }]): Promise<Lane[]>",
      text: 'Runs lanes side by side, and their stages in order. A stage that fails, or hands in `verdict: "blocked"`, blocks only its lane.',
      insert: 'lanes([\n\t{ key: "$1", stages: [{ key: "$2", agent: "$3", task: "$4" }] },\n])',
    },
    steer: {
      signature: "runs.steer(key, message, { mode, ackTimeoutMs }): Promise<Receipt>",
      text: "Sends a message to a child at work. The receipt's `state` is `delivered`, `queued`, `missed` or `failed`.",
      insert: 'steer("$1", "$2")',
    },
    status: {
      signature: "runs.status(keyOrRunId): Promise<Status>",
      text: "A child's `state`, `error` and `usage`.",
      insert: 'status("$1")',
    },
    ref: {
      signature: "runs.ref(result): string",
      text: "A short reference to a child, without paths.",
      insert: "ref($1)",
    },
    refs: {
      signature: "runs.refs(results): string",
      text: "Short references to several children.",
      insert: "refs($1)",
    },
    fail: {
      signature: "runs.fail(message): void",
      text: "Makes the run fail with this message. The script goes on, and what it returns is still its result.",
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
  task: "What the child is asked. It knows nothing else.",
  resume: 'In place of `agent`: the `runId` of a child to continue. In a lane, `"previous"`.',
  label: "Its name in the sidebar.",
  model: "A model that pi lists, with an optional suffix such as `:high`.",
  thinking: "Its thinking level.",
  context: '`"fork"` starts it from the conversation of the run\'s lead.',
  cwd: "Where it works, from the folder that the run was started in.",
  skill: "Skills to offer it, or `false` for none.",
  reads: "Files to read first.",
  worktree: "`true` gives it a git worktree, whose changes come back as a handoff.",
  baseRef: "The branch or tag that its worktree starts from.",
  snapshot: "`true` starts its worktree from the uncommitted state.",
  outputSchema: "A JSON Schema for its `structuredOutput`.",
  output: "A file for its answer, in the run's folder.",
  outputMode: 'With `"file-only"`, the result holds the path of the `output` instead of the text.',
  gate: "A shell command that must pass after it has answered.",
  timeoutMs: "Fails it after this much working time.",
  toolTimeoutMs: "Fails it after this much time in one tool call.",
  toolBudget: "`{ soft, hard, block }`: after how many tool calls it is told to wrap up, and then refused.",
  backend: "Where its pi runs.",
  interactive: "`true` leaves its terminal open after it has answered.",
  lane: "`{ version: 1, key, mode, sourceRef, claims, outputPaths }`, for display.",
};

export const laneFields = {
  key: "Names it among its fellows, and in a retry.",
  stages: "The children of the lane, which run one after another.",
};

export const resultFields: Record<string, string> = {
  output: "The child's answer.",
  ok: "Whether it succeeded.",
  error: "Why it did not.",
  structuredOutput: "What it handed in, if it had an `outputSchema`.",
  runId: "Its id, for `resume`.",
  key: "Its key.",
  handoff: "`{ state, patchPath, worktreePath }`, if it had a worktree.",
  outputReference: "The file that its `output` was saved in.",
  artifactPaths: "Its patch and other files.",
};

export const snippets: Record<string, Described> = {
  "runs: chain": {
    text: "One child, and then another that is given its answer.",
    insert: `const first = await runs.run("first", { agent: "scout", task: "$1" });
const second = await runs.run("second", { agent: "worker", task: "$2\\\\n\\\\n" + first.output });`,
  },
  "runs: fan out": {
    text: "A child for each item of a list.",
    insert: `const results = await runs.all(
\t["$1", "$2"].map((key) => ({ key, agent: "reviewer", task: "$3 " + key })),
);`,
  },
  "runs: build and review": {
    text: "Lanes that each build in a worktree, pass a gate and are reviewed.",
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
