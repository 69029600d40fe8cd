import { statSync } from "node:fs";
import type { StartRequest } from "../api/methods.ts";
import { childDefaults, type RunOptions, runOptions, type WorkflowSource } from "../api/params.ts";
import { describeIssues } from "../base/errors.ts";
import { idleParams, objectionTo, worktreeFor } from "../config/pi-subagents/param-names.ts";
import { legacyAdvice } from "../config/pi-subagents/removed-features.ts";
import { readWorkflow } from "../config/workflows/script.ts";
import { resolveUserPath } from "../platform/environment.ts";
import { type Fields, usageError } from "./arguments.ts";
import { examples, type ToolCall } from "./call.ts";
import type { Caller, StartCall } from "./caller.ts";

type Args = StartRequest["args"];
const runFields = Object.keys(runOptions.shape).filter(
  (name) => name !== "defaults" && name !== "unattended",
);
const sourceFields = ["workflow", "workflowScript", "workflowScriptPath"];
/** These fields apply to the tool call, and not to the run. */
const callFields = ["action", "id", "key", "async", "chatProgress", "args", ...sourceFields];

function split(fields: Fields, names: string[]): [named: Fields, others: Fields] {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return [true, false].map((isNamed) =>
    Object.fromEntries(entries.filter(([name]) => names.includes(name) === isNamed)),
  ) as [Fields, Fields];
}

export async function buildRequest(call: ToolCall, caller: Caller): Promise<StartCall> {
  const legacy = Object.keys(call).map(legacyAdvice).find(Boolean);
  if (legacy) throw usageError(legacy, examples.script);

  const work = await loadWorkflow(call, caller);
  if (!work) return directRequest(call, caller);

  const { cwd, task, agent, ...fields } = call;
  if (agent && work.type === "script")
    throw usageError(
      "Give either agent and task, or a workflow. In a script, each child names its agent.",
      examples.script,
    );

  return {
    work: work.type === "script" ? work : { ...work, call: { words: taskAsWords(call), agent } },
    cwd: resolveFolder(cwd, caller),
    args: { ...(task && { task }), ...call.args } as Args,
    options: optionsOf(fields),
  };
}

function directRequest({ agent, message, task = message, ...call }: ToolCall, { cwd }: Caller): StartCall {
  if (!agent || !task?.trim()) {
    const cause = agent ? "task is missing." : task ? "agent is missing." : "Say what to run.";
    throw usageError(
      `${cause} The action "list" names the agents, and "guide" explains the options.`,
      examples.agent,
    );
  }
  if (call.args)
    throw usageError("args is for a workflow. Put what the child needs in its task.", examples.agent);

  const [ofRun, params] = split(split(call, callFields)[1], runFields);
  const objection = Object.entries(params)
    .map(([name, value]) => objectionTo(name, value))
    .find(Boolean);
  if (objection) throw usageError(objection, examples.agent);
  return { work: { type: "agent", agent, task }, cwd, args: params as Args, options: optionsOf(ofRun) };
}

/** Returns the run's options. A child param that is set on the run becomes the default of each child. */
export function optionsOf(call: Fields): RunOptions {
  const { isolation, label: _, ...fields } = split(call, callFields)[1];
  const [ofRun, rest] = split(fields, runFields);
  const [defaults, unknown] = split(rest, Object.keys(childDefaults.shape));

  for (const [name, value] of Object.entries(unknown)) {
    if (idleParams.has(name)) continue;
    const isChildParam = name !== "acceptance" && name !== "clarify" && name !== "agentScope";
    const objection =
      objectionTo(name, value) ?? (isChildParam && `"${name}" is not for a whole run. Give it to a child.`);
    if (objection) throw usageError(objection, examples.script);
  }

  const worktree = worktreeFor(isolation);
  const { mission } = ofRun;
  const parsed = runOptions.safeParse({
    ...ofRun,
    mission: typeof mission === "string" ? { title: mission } : mission === true ? undefined : mission,
    defaults: { ...(worktree !== undefined && { worktree }), ...defaults },
  });
  if (parsed.success) return parsed.data;
  const cause = describeIssues(parsed.error).replaceAll("defaults.", "");
  throw usageError(`${cause}.`, 'subagent({ action: "guide" })');
}

/** Returns the whole task as the only argument of a template. */
function taskAsWords({ task, args }: ToolCall): string[] {
  const text = args?.task ?? task;
  return typeof text === "string" ? [text] : [];
}

function resolveFolder(given: unknown, { cwd }: Caller): string {
  const folder = resolveUserPath(String(given ?? "."), process.env, cwd);
  if (statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return folder;
  throw new Error(`cwd: there is no folder ${folder}. Check the path.`);
}

type Workflow = Extract<StartRequest["work"], { type: "script" | "named" | "template" }>;

export async function loadWorkflow(call: ToolCall, caller: Caller): Promise<Workflow | undefined> {
  const { workflow, workflowScript, workflowScriptPath } = call;
  const pointsAtScript = workflow === "true" && (workflowScript ?? workflowScriptPath);
  const sources = [pointsAtScript ? undefined : workflow, workflowScript, workflowScriptPath];
  const [given, other] = sources.filter(Boolean);
  if (other) throw usageError(`Give only one of ${sourceFields.join(", ")}.`, examples.script);
  if (given === undefined) return undefined;

  if (given === workflowScript || /\n|\bruns\.\w+\(/.test(given)) return inline(unfenced(given));
  if (given === "true") return inline(blockInReply(caller));
  if (given !== workflowScriptPath && !/\/|\.(m?js|md)$/.test(given)) return { type: "named", name: given };

  const path = resolveUserPath(given, process.env, resolveFolder(call.cwd, caller));
  return path.endsWith(".md")
    ? { type: "template", name: path }
    : { type: "script", source: await readWorkflow(path) };
}

function inline(script: string): { type: "script"; source: WorkflowSource } {
  return { type: "script", source: { name: "workflow", script } };
}

function unfenced(script: string): string {
  return (/^\s*```/.test(script) && fencedIn(script.trim(), /^/)[0]) || script;
}

/** Returns the code of each fenced block whose info string matches `wanted`. */
function fencedIn(text: string, wanted: RegExp): string[] {
  const blocks: string[] = [];
  let open: { fence: string; info: string; code: string } | undefined;

  for (const line of text.split(/(?<=\n)/)) {
    const fence = /^ {0,3}(`{3,}|~{3,})/.exec(line)?.[1];
    if (!open) {
      open = fence ? { fence, info: line.trim().slice(fence.length).trim(), code: "" } : undefined;
    } else if (fence?.startsWith(open.fence) && line.trim() === fence) {
      if (wanted.test(open.info)) blocks.push(open.code);
      open = undefined;
    } else {
      open.code += line;
    }
  }
  return blocks;
}

function blockInReply(caller: Caller): string {
  const [script, ...others] = fencedIn(caller.lastReply(), /^(js|javascript)\s+workflow$/);
  if (script && others.length === 0) return script;

  throw usageError(
    `workflow: true takes the one \`\`\`js workflow block in the same reply, and this reply has ${script ? others.length + 1 : "none"}.`,
    examples.script,
  );
}
