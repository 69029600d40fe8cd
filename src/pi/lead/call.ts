import { asText, type Fields, fieldsOf, isFields, miscall, unquoted } from "../loose.ts";

// The first look at a call of `subagent`, before pi checks it against the tool's schema.

export const examples = {
  agent: 'subagent({ agent: "reviewer", task: "Review src/basket.js" })',
  script:
    'subagent({ workflowScript: \'return runs.all([{ key: "api", agent: "reviewer", task: "…" }, { key: "ui", agent: "reviewer", task: "…" }]);\' })',
  named: 'subagent({ workflow: "parallel-review", args: { task: "…" } })',
};

export function actionExample(action: string, more = ""): string {
  return `subagent({ action: "${action}", id: "3fa9c2d41b07"${more} })`;
}

/** Its other fields are params of the run or of its children, and are checked with those. */
export interface ToolCall extends Fields {
  action?: string;
  agent?: string;
  task?: string;
  workflow?: string;
  workflowScript?: string;
  workflowScriptPath?: string;
  args?: Fields;
  async?: boolean;
  chatProgress?: string;
  id?: string;
  key?: string;
  message?: string;
}

const aliases = {
  run: "id",
  runId: "id",
  childId: "key",
  script: "workflowScript",
  prompt: "task",
  subagent_type: "agent",
  background: "async",
  run_in_background: "async",
  description: "label",
  scheduleId: "id",
  timeZone: "timezone",
  tz: "timezone",
  maxRuntimeMs: "timeoutMs",
  maxCost: "maxCostUsd",
  globalConcurrencyLimit: "concurrency",
  maxSubagentSpawnsPerRun: "maxChildren",
};

const texts = [
  "action",
  "agent",
  "task",
  "workflow",
  "workflowScript",
  "workflowScriptPath",
  "id",
  "key",
  "message",
];
const flags = [
  "async",
  "fresh",
  "replay",
  "worktree",
  "snapshot",
  "interactive",
  "output",
  "outputSchema",
  "gate",
  "mission",
  "skill",
];
const numbers = [
  "timeoutMs",
  "toolTimeoutMs",
  "ackTimeoutMs",
  "concurrency",
  "maxChildren",
  "index",
  "maxCostUsd",
  "maxTokens",
];
const structures = [
  "args",
  "outputSchema",
  "toolBudget",
  "usageBudget",
  "mission",
  "lane",
  "gate",
  "resume",
  "skill",
  "reads",
];
/** A launch needs no action, and some models name one anyway. */
const launchWords = ["run", "launch", "start", "spawn", "delegate", "execute"];
const actionAliases = new Map([
  ["schedule", "schedule.create"],
  ["schedule.add", "schedule.create"],
  ["schedule.show", "schedule.list"],
  ["schedule.history", "schedule.list"],
  ["schedule.remove", "schedule.delete"],
]);

export function callOf(given: unknown): ToolCall {
  const fields = Object.entries(fieldsOf(given, aliases, examples.agent))
    .map(([name, value]) => [name, typed(name, value)] as const)
    .filter(([name, value]) => !(name === "args" && isFields(value) && Object.keys(value).length === 0));
  const call: ToolCall = Object.fromEntries(fields);

  if (call.args !== undefined && !isFields(call.args))
    throw miscall("args must be a JSON object.", examples.named);
  if (call.async !== undefined && typeof call.async !== "boolean")
    throw miscall("async must be true or false.", examples.agent.replace(" })", ", async: false })"));

  const { action, ...rest } = call;
  const name = action?.trim().toLowerCase();
  return name === undefined || launchWords.includes(name)
    ? rest
    : { ...rest, action: actionAliases.get(name) ?? name };
}

function typed(name: string, value: unknown): unknown {
  if (name === "workflow" && value === false) return undefined;
  if (texts.includes(name)) return asText(value);
  if (typeof value !== "string") return value;

  // "true" and "false" are also commands.
  if (flags.includes(name) && name !== "gate" && /^(true|false)$/i.test(value)) return /^t/i.test(value);
  if (numbers.includes(name) && /^\d+(\.\d+)?$/.test(value)) return Number(value);
  return structures.includes(name) ? unquoted(value) : value;
}
