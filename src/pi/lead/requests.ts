import { statSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { StartRequest } from "../../api/methods.ts";
import { childDefaults, type RunOptions, runOptions, type WorkflowSource } from "../../api/params.ts";
import { describeIssues } from "../../base/errors.ts";
import { idleParams, objectionTo, worktreeFor } from "../../config/pi-subagents/param-names.ts";
import { legacyAdvice } from "../../config/pi-subagents/removed-features.ts";
import { readWorkflow } from "../../config/workflows/script.ts";
import { proseOf, type TranscriptEntry } from "../../pi-support/session-entries.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { type Fields, miscall } from "../loose.ts";
import { examples, type ToolCall } from "./call.ts";
import type { StartCall } from "./delegation.ts";

// From a call of `subagent` to a request for the host.

type Args = StartRequest["args"];

const runFields = Object.keys(runOptions.shape).filter(
  (name) => name !== "defaults" && name !== "unattended",
);
const sourceFields = ["workflow", "workflowScript", "workflowScriptPath"];
/** They concern the call, and not the run. */
const callFields = ["action", "id", "key", "async", "chatProgress", "args", ...sourceFields];

function split(fields: Fields, names: string[]): [named: Fields, others: Fields] {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return [true, false].map((isNamed) =>
    Object.fromEntries(entries.filter(([name]) => names.includes(name) === isNamed)),
  ) as [Fields, Fields];
}

export async function requestOf(call: ToolCall, context: ExtensionContext): Promise<StartCall> {
  const legacy = Object.keys(call).map(legacyAdvice).find(Boolean);
  if (legacy) throw miscall(legacy, examples.script);

  const work = await workOf(call, context);
  if (!work) return directRequest(call, context);

  const { cwd, task, agent, ...fields } = call;
  if (agent && work.type === "script")
    throw miscall(
      "Give either agent and task, or a workflow. In a script, each child names its agent.",
      examples.script,
    );

  return {
    work: work.type === "script" ? work : { ...work, call: { words: taskAsWords(call), agent } },
    cwd: folderOf(cwd, context),
    args: { ...(task && { task }), ...call.args } as Args,
    options: optionsOf(fields),
  };
}

function directRequest(
  { agent, message, task = message, ...call }: ToolCall,
  { cwd }: ExtensionContext,
): StartCall {
  if (!agent || !task?.trim()) {
    const cause = agent ? "task is missing." : task ? "agent is missing." : "Say what to run.";
    throw miscall(`${cause} The action "list" names the agents, and "guide" tells the rest.`, examples.agent);
  }
  if (call.args)
    throw miscall("args is for a workflow. Put what the child needs in its task.", examples.agent);

  const [ofRun, params] = split(split(call, callFields)[1], runFields);
  const objection = Object.entries(params)
    .map(([name, value]) => objectionTo(name, value))
    .find(Boolean);
  if (objection) throw miscall(objection, examples.agent);
  return { work: { type: "agent", agent, task }, cwd, args: params as Args, options: optionsOf(ofRun) };
}

/** What is set on a run is the default of each of its children. */
export function optionsOf(call: Fields): RunOptions {
  const { isolation, label: _, ...fields } = split(call, callFields)[1];
  const [ofRun, rest] = split(fields, runFields);
  const [defaults, strays] = split(rest, Object.keys(childDefaults.shape));

  for (const [name, value] of Object.entries(strays)) {
    if (idleParams.has(name)) continue;
    const isChilds = name !== "acceptance" && name !== "clarify" && name !== "agentScope";
    const objection =
      objectionTo(name, value) ?? (isChilds && `"${name}" is not for a whole run. Give it to a child.`);
    if (objection) throw miscall(objection, examples.script);
  }

  const worktree = worktreeFor(isolation);
  const { mission } = ofRun;
  const parsed = runOptions.safeParse({
    ...ofRun,
    mission: typeof mission === "string" ? { title: mission } : mission === true ? undefined : mission,
    defaults: { ...(worktree !== undefined && { worktree }), ...defaults },
  });
  if (parsed.success) return parsed.data;
  throw miscall(
    `${describeIssues(parsed.error).replaceAll("defaults.", "")}.`,
    'subagent({ action: "guide" })',
  );
}

/** A template takes the whole task as one word. */
function taskAsWords({ task, args }: ToolCall): string[] {
  const text = args?.task ?? task;
  return typeof text === "string" ? [text] : [];
}

function folderOf(given: unknown, { cwd }: ExtensionContext): string {
  const folder = resolveUserPath(String(given ?? "."), process.env, cwd);
  if (statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return folder;
  throw new Error(`cwd: there is no folder ${folder}. Check the path.`);
}

type Workflow = Extract<StartRequest["work"], { type: "script" | "named" | "template" }>;

export async function workOf(call: ToolCall, context: ExtensionContext): Promise<Workflow | undefined> {
  const { workflow, workflowScript, workflowScriptPath } = call;
  const pointsAtScript = workflow === "true" && (workflowScript ?? workflowScriptPath);
  const [given, other] = [!pointsAtScript && workflow, workflowScript, workflowScriptPath].filter(
    Boolean,
  ) as string[];
  if (other) throw miscall(`Give only one of ${sourceFields.join(", ")}.`, examples.script);
  if (given === undefined) return undefined;

  if (given === workflowScript || /\n|\bruns\.\w+\(/.test(given)) return inline(unfenced(given));
  if (given === "true") return inline(blockInReply(context));
  if (given !== workflowScriptPath && !/\/|\.(m?js|md)$/.test(given)) return { type: "named", name: given };

  const path = resolveUserPath(given, process.env, folderOf(call.cwd, context));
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

/** The code of each fenced block whose opening line goes on so. */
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

function blockInReply({ sessionManager }: ExtensionContext): string {
  const branch = sessionManager.getBranch() as TranscriptEntry[];
  const reply = branch.findLast(({ message }) => message?.role === "assistant")?.message;
  const [script, ...others] = fencedIn(reply ? proseOf(reply) : "", /^(js|javascript)\s+workflow$/);
  if (script && others.length === 0) return script;

  throw miscall(
    `workflow: true takes the one \`\`\`js workflow block in the same reply, and this reply has ${script ? others.length + 1 : "none"}.`,
    examples.script,
  );
}
