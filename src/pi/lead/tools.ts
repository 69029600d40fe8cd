import type { ExtensionAPI, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import { parseSpawnSubCall, parseSubagentCall } from "../../tools/call.ts";
import type { StartCall, ToolReply, Turn } from "../../tools/caller.ts";
import { answerChildren, parseReplyCall } from "../../tools/replies.ts";
import type { Delegation } from "./delegation.ts";

// A lead sends these declarations in every request, so a test limits them to 2,000 bytes. The guide has the rest.

const text = { type: "string" };

interface Tool<ToolCall> extends Pick<ToolDefinition, "name" | "label" | "description"> {
  properties: object;
  required?: string[];
  prepare: (given: unknown) => ToolCall;
  run: (call: ToolCall, turn: Turn) => Promise<ToolReply>;
}

export function register<ToolCall>(
  pi: ExtensionAPI,
  { properties, required, prepare, run, ...names }: Tool<ToolCall>,
): void {
  pi.registerTool({
    ...names,
    // A call from another tool is not saved in the session, which must hold every message that the model has read.
    exposure: "model-only",
    parameters: { type: "object", properties, ...(required && { required }) },
    prepareArguments: prepare as (given: unknown) => object,

    async execute(_id, call, signal, onUpdate) {
      const update = (card: string): void =>
        onUpdate?.({ content: [{ type: "text", text: card }], details: {} });
      const { text, messages } = await run(call as ToolCall, { signal, update });
      return { content: [{ type: "text", text }], details: { letters: messages } };
    },
  });
}

export const subagentDescription = `Delegate to child agents. Give one of:
- agent and task. Agents: scout, researcher, worker, reviewer, oracle, delegate; more under list.
- workflowScript: JavaScript, e.g. return runs.all([{key:'a',agent:'reviewer',task:'...'}]). Steps in order: await runs.run(key,{agent,task}), which returns {output}.
- workflow (a name or path) and args.
- action: list, status, wait, steer, interrupt, resume, stop, retry, diff, validate, doctor, guide; with id, key, message.
A child sees only its task. Runs go to the background and their result comes as a message: never poll, just end your turn. async:false blocks. Read guide before a longer script, and for schedules and options such as worktree, model and context:'fork'.`;

/** Registers the delegation tools. Their actions are loaded on first use, because they import the parser and schemas. */
export function registerTools(delegation: Delegation): void {
  const { pi, cwd } = delegation;

  register(pi, {
    name: delegationTools.subagent,
    label: "Subagent",
    description: subagentDescription,
    properties: {
      agent: text,
      task: text,
      workflowScript: text,
      workflow: text,
      args: { type: "object" },
      action: text,
      id: text,
      key: text,
      message: text,
      async: { type: "boolean" },
      options: { type: "object" },
    },
    prepare: parseSubagentCall,
    run: async (call, turn) => (await import("../../tools/actions.ts")).perform(delegation, call, turn),
  });

  register(pi, {
    name: delegationTools.spawnSub,
    label: "Spawn sub",
    description:
      "Have one child look into a question in the background. context: all it should know, with paths.",
    properties: { question: text, context: text },
    required: ["question"],
    prepare: parseSpawnSubCall,
    async run({ async, ...spawnSub }, turn) {
      const request: StartCall = { work: { type: "spawnSub", ...spawnSub }, cwd, args: {}, options: {} };
      return (await import("../../tools/controls.ts")).launch(delegation, request, { async }, turn);
    },
  });

  register(pi, {
    name: delegationTools.replies,
    label: "Answer a child",
    description: "List your children's open questions, or reply to one.",
    properties: { action: { ...text, enum: ["pending", "reply"] }, replyTo: text, message: text },
    required: ["action"],
    prepare: parseReplyCall,
    run: (call) => answerChildren(delegation, call),
  });
}
