import type { AgentBeforeSettleEventResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { handInTool } from "../../api/child-tools.ts";
import type { JsonSchema } from "../../api/params.ts";
import type { Json } from "../../base/json.ts";
import { oneLine } from "../../base/text.ts";
import {
  answerText,
  handedIn,
  proseOf,
  sinceLastAsked,
  type TranscriptEntry,
} from "../../pi-support/session-entries.ts";

// How a child hands in its answer, or its value if it has an `outputSchema`. Every count is read from the session.

const reminderType = "pi-lanes-reminder";
const mostReminders = 2;
const mostInvalid = 4;

export function registerHandInTool(pi: ExtensionAPI, schema: JsonSchema): void {
  // References start from the root, which is now that of the tool's parameters.
  const { $schema: _, $id: __, ...inner } = schema;
  const value = JSON.parse(
    JSON.stringify(inner).replace(/"\$ref":"#(?=[/"])/g, "$&/properties/value"),
  ) as Json;

  pi.registerTool({
    name: handInTool,
    label: "Hand in",
    description: "Hand in your result. A value that fits the schema ends your work, so call this last.",
    parameters: { type: "object", properties: { value }, required: ["value"] },

    async execute(_id, params) {
      const handed = params as { value: Json };
      const faults = (await import("../../config/json-schema.ts")).compileSchema(schema)(handed.value);
      if (faults) throw new Error(`The value does not fit the schema: ${faults}. Fix it and call again.`);
      return {
        content: [{ type: "text", text: "Accepted." }],
        details: { value: handed.value },
        terminate: true,
      };
    },
  });
}

/** Keeps a child going that is about to end without a value, a bounded number of times. */
export function reminder(branch: TranscriptEntry[]): AgentBeforeSettleEventResult | undefined {
  const given = sinceLastAsked(branch).filter(({ customType }) => customType === reminderType).length;
  if (handedIn(branch) || given >= mostReminders) return undefined;

  const content = `You have not handed in your result. Call \`${handInTool}\` with it now.`;
  return {
    entries: [{ type: "custom_message", customType: reminderType, content, display: true }],
    continue: true,
  };
}

/** Asks once for the answer of a child that is about to end with none. `entries` are those of its prompt. */
export function answerReminder(entries: TranscriptEntry[]): AgentBeforeSettleEventResult | undefined {
  const wasReminded = sinceLastAsked(entries).some(({ customType }) => customType === reminderType);
  if (wasReminded || answerText(entries).trim()) return undefined;

  const content = "Your last message had no text. Write your answer to the task now, as an ordinary message.";
  return {
    entries: [{ type: "custom_message", customType: reminderType, content, display: true }],
    continue: true,
  };
}

/** Why the child fails, if it has handed in too many values that do not fit. */
export function invalidTooOften(branch: TranscriptEntry[]): string | undefined {
  const refused = sinceLastAsked(branch).flatMap(({ message }) =>
    message?.toolName === handInTool && message.isError ? message : [],
  );
  const last = refused.at(-1);
  if (!last || refused.length < mostInvalid || handedIn(branch)) return undefined;

  return `It handed in ${refused.length} values that do not fit its outputSchema. The last: ${oneLine(proseOf(last), 600)}`;
}

export const neverHandedIn = `It ended without calling ${handInTool}, though it was reminded ${mostReminders} times. Resume it, or use another model.`;
