import type { ExtensionAPI, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import { asText, fieldsOf, miscall } from "../loose.ts";
import { callOf } from "./call.ts";
import type { Delegation } from "./delegation.ts";
import { replyCallOf, supervise } from "./replies.ts";
import type { ToolReply, Turn } from "./waiting.ts";

// These declarations are in every request of a lead, and a test holds them to 2,000 bytes. The rest is in the guide.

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
    // What another tool calls is not in the session, which must hold every letter that the model has read.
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
- workflowScript: JavaScript, e.g. return runs.all([{key:'a',agent:'reviewer',task:'...'}]). Steps in order: await runs.run(key,{agent,task}), which gives {output}.
- workflow (a name or path) and args.
- action: list, status, wait, steer, interrupt, resume, stop, retry, diff, validate, doctor, guide; with id, key, message.
A child sees only its task. Runs go to the background and their result comes as a message: never poll, just end your turn. async:false blocks. Read guide before a longer script, and for schedules and options such as worktree, model and context:'fork'.`;

/** What the tools do is loaded on first use, since it brings the parser and the schemas. */
export function registerTools(delegation: Delegation): void {
  const { pi, context } = delegation;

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
    prepare: callOf,
    run: async (call, turn) => (await import("./actions.ts")).perform(delegation, call, turn),
  });

  register(pi, {
    name: delegationTools.spawnSub,
    label: "Spawn sub",
    description:
      "Have one child look into a question in the background. context: all it should know, with paths.",
    properties: { question: text, context: text },
    required: ["question"],
    prepare: spawnSubArgs,
    async run({ async, ...spawnSub }, turn) {
      const order = {
        work: { type: "spawnSub", ...spawnSub },
        cwd: context.cwd,
        args: {},
        options: {},
      } as const;
      return (await import("./controls.ts")).launch(delegation, order, { async }, turn);
    },
  });

  register(pi, {
    name: delegationTools.replies,
    label: "Answer a child",
    description: "List your children's open questions, or reply to one.",
    properties: { action: { ...text, enum: ["pending", "reply"] }, replyTo: text, message: text },
    required: ["action"],
    prepare: replyCallOf,
    run: (call) => supervise(delegation, call),
  });
}

function spawnSubArgs(given: unknown): { question: string; context: string; async: boolean } {
  const example = `${delegationTools.spawnSub}({ question: "Why does the basket test fail?", context: "It began with src/basket.js…" })`;
  const fields = fieldsOf(given, { task: "question", prompt: "question" }, example);
  const question = asText(fields.question)?.trim();
  if (!question) throw miscall("question is missing.", example);
  return { question, context: asText(fields.context) ?? "", async: String(fields.async) !== "false" };
}
