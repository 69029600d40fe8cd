import type { AgentBeforeSettleEventResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { handInTool } from "../../api/child-tools.ts";
import type { JsonSchema } from "../../api/params.ts";
import type { Json } from "../../base/json.ts";
import { oneLine } from "../../base/text.ts";
import {
  answerText,
  handedIn,
  messageText,
  type PiEntry,
  sinceLastAsked,
} from "../../pi-support/session-entries.ts";

// Makes sure that a child gives an answer, or a value that fits its `outputSchema`. Counts are read from the session.

const reminderType = "pi-lanes-reminder";
const mostReminders = 2;
const mostInvalid = 4;

export function registerHandInTool(pi: ExtensionAPI, schema: JsonSchema): void {
  // A `$ref` is relative to the root schema, which is now the schema of the tool's parameters.
  const { $schema: _, $id: __, ...inner } = schema;
  const value: Json = JSON.parse(JSON.stringify(inner).replace(/"\$ref":"#(?=[/"])/g, "$&/properties/value"));

  pi.registerTool({
    name: handInTool,
    label: "Hand in",
    description: "Hand in your result. A value that fits the schema ends your work, so call this last.",
    parameters: { type: "object", properties: { value }, required: ["value"] },

    async execute(_id, params) {
      const { value } = params as { value: Json };
      const faults = (await import("../../config/json-schema.ts")).compileSchema(schema)(value);
      if (faults) throw new Error(`The value does not fit the schema: ${faults}. Fix it and call again.`);
      return { content: [{ type: "text", text: "Accepted." }], details: { value }, terminate: true };
    },
  });
}

/** Reminds a child that is about to end without a value, a limited number of times. */
export function reminder(branch: PiEntry[]): AgentBeforeSettleEventResult | undefined {
  const given = sinceLastAsked(branch).filter(({ customType }) => customType === reminderType).length;
  if (handedIn(branch) || given >= mostReminders) return undefined;

  return remind(`You have not handed in your result. Call \`${handInTool}\` with it now.`);
}

/** Reminds a child once if it is about to end without an answer. `entries` are those since its prompt. */
export function answerReminder(entries: PiEntry[]): AgentBeforeSettleEventResult | undefined {
  const wasReminded = sinceLastAsked(entries).some(({ customType }) => customType === reminderType);
  if (wasReminded || answerText(entries).trim()) return undefined;

  return remind("Your last message had no text. Write your answer to the task now, as an ordinary message.");
}

function remind(content: string): AgentBeforeSettleEventResult {
  const entry = { type: "custom_message", customType: reminderType, content, display: true } as const;
  return { entries: [entry], continue: true };
}

/** Returns an error message if the child has handed in too many invalid values. */
export function invalidTooOften(branch: PiEntry[]): string | undefined {
  const refused = sinceLastAsked(branch).flatMap(({ message }) =>
    message?.toolName === handInTool && message.isError ? message : [],
  );
  const last = refused.at(-1);
  if (!last || refused.length < mostInvalid || handedIn(branch)) return undefined;

  return `The child handed in ${refused.length} values that do not fit its outputSchema. The last error: ${oneLine(messageText(last), 600)}`;
}

export const neverHandedIn = `The child ended without calling ${handInTool}, though it was reminded ${mostReminders} times. Resume it, or use another model.`;
