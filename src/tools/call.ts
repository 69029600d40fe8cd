import { delegationTools } from "../api/child-tools.ts";
import { asText, type Fields, fieldsOf, isFields, parseIfJson, usageError } from "./arguments.ts";

// Normalizes tool calls before they are checked against the tool's schema.

export const examples = {
  agent: 'subagent({ agent: "reviewer", task: "Review src/basket.js" })',
  script:
    'subagent({ workflowScript: \'return runs.all([{ key: "api", agent: "reviewer", task: "…" }, { key: "ui", agent: "reviewer", task: "…" }]);\' })',
  named: 'subagent({ workflow: "parallel-review", args: { task: "…" } })',
};

export function actionExample(action: string, more = ""): string {
  return `subagent({ action: "${action}", id: "3fa9c2d41b07"${more} })`;
}

/** Any other fields are params of the run or of its children, and are checked later. */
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

/** The fields by the type of value that they take. A field that takes several types is in several lists. */
const fieldTypes = {
  text: "action agent task workflow workflowScript workflowScriptPath id key message".split(" "),
  // A gate can also be a flag, but the strings "true" and "false" are commands there.
  flag: "async fresh replay worktree snapshot interactive output outputSchema mission skill".split(" "),
  number: "timeoutMs toolTimeoutMs ackTimeoutMs concurrency maxChildren index maxCostUsd maxTokens".split(
    " ",
  ),
  json: "args outputSchema toolBudget usageBudget mission lane gate resume skill reads".split(" "),
};
/** A launch needs no action, but some models name one anyway. */
const launchWords = ["run", "launch", "start", "spawn", "delegate", "execute"];
const actionAliases = new Map([
  ["schedule", "schedule.create"],
  ["schedule.add", "schedule.create"],
  ["schedule.show", "schedule.list"],
  ["schedule.history", "schedule.list"],
  ["schedule.remove", "schedule.delete"],
]);

export function parseSubagentCall(given: unknown): ToolCall {
  const fields = Object.entries(fieldsOf(given, aliases, examples.agent))
    .map(([name, value]) => [name, convert(name, value)] as const)
    .filter(([name, value]) => !(name === "args" && isFields(value) && Object.keys(value).length === 0));
  const call: ToolCall = Object.fromEntries(fields);

  if (call.args !== undefined && !isFields(call.args))
    throw usageError("args must be a JSON object.", examples.named);
  if (call.async !== undefined && typeof call.async !== "boolean")
    throw usageError("async must be true or false.", examples.agent.replace(" })", ", async: false })"));

  const { action, ...rest } = call;
  const name = action?.trim().toLowerCase();
  return name === undefined || launchWords.includes(name)
    ? rest
    : { ...rest, action: actionAliases.get(name) ?? name };
}

function convert(name: string, value: unknown): unknown {
  if (name === "workflow" && value === false) return undefined;
  if (fieldTypes.text.includes(name)) return asText(value);
  if (typeof value !== "string") return value;

  if (fieldTypes.flag.includes(name) && /^(true|false)$/i.test(value)) return /^t/i.test(value);
  if (fieldTypes.number.includes(name) && /^\d+(\.\d+)?$/.test(value)) return Number(value);
  return fieldTypes.json.includes(name) ? parseIfJson(value) : value;
}

export function parseSpawnSubCall(given: unknown): { question: string; context: string; async: boolean } {
  const example = `${delegationTools.spawnSub}({ question: "Why does the basket test fail?", context: "It began with src/basket.js…" })`;
  const fields = fieldsOf(given, { task: "question", prompt: "question" }, example);
  const question = asText(fields.question)?.trim();
  if (!question) throw usageError("question is missing.", example);
  return { question, context: asText(fields.context) ?? "", async: String(fields.async) !== "false" };
}
