import { randomBytes } from "node:crypto";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Report } from "../../api/bridge.ts";
import { contactTool } from "../../api/child-tools.ts";
import { answerMessageId } from "../../api/notifications.ts";
import { type ChildMessage, contactReasons, type Field, isQuestion } from "../../api/questions.ts";
import { limits } from "../../base/limits.ts";
import { asText, fieldsOf, isFields, parseIfJson, usageError } from "../../tools/arguments.ts";
import type { MessageFilter, ToolReply } from "../../tools/caller.ts";
import type { Bridge } from "./bridge.ts";

const example = `${contactTool}({ reason: "need_decision", message: "Keep the old route too?" })`;
const interviewExample = `${contactTool}({ reason: "interview_request", message: "…", interview: { questions: [{ question: "Which store?", options: ["SQLite", "files"] }] } })`;

interface ContactCall {
  reason: (typeof contactReasons)[number];
  message: string;
  interview?: { questions: Field[] };
}

/** The tool with which a child sends questions and updates to whoever started it. */
export class ContactTool {
  readonly said: Report["said"] = [];
  private readonly bridge: Bridge;

  constructor(bridge: Bridge) {
    this.bridge = bridge;
  }

  register(pi: ExtensionAPI): void {
    pi.registerTool({
      name: contactTool,
      label: "Contact supervisor",
      description:
        "Contact whoever gave you your task. need_decision and interview_request wait for the answer: use them only for what you cannot find out or safely decide. progress_update does not wait. Never use it for your final answer.",
      exposure: "model-only",
      parameters: {
        type: "object",
        properties: {
          reason: { type: "string", enum: [...contactReasons] },
          message: { type: "string" },
          interview: { type: "object", description: "{ questions: [{ question, options?, multiple? }] }" },
        },
        required: ["reason", "message"],
      } as object,
      prepareArguments: parseCall,
      execute: async (_id, call, signal) => {
        const { text, messages } = await this.say(call as ContactCall, signal);
        return { content: [{ type: "text", text }], details: { letters: messages } };
      },
    });
  }

  /** Withdraws the open questions, because the child has continued. An answered question is not affected. */
  withdraw(): void {
    for (const message of this.said) if (isQuestion(message)) message.isWithdrawn = true;
  }

  private async say({ reason, message, interview }: ContactCall, signal?: AbortSignal): Promise<ToolReply> {
    const { inbox, reporter, waiting } = this.bridge;
    if (this.said.length >= limits.childMessages)
      throw new Error(
        `You have sent ${limits.childMessages} messages, which is the limit. Finish with what you have.`,
      );

    const sent: ChildMessage = {
      id: randomBytes(4).toString("hex"),
      reason,
      message,
      form: interview?.questions,
    };
    this.said.push(sent);
    if (!isQuestion(sent)) {
      reporter.report();
      return { text: "Sent. Continue with your task." };
    }

    const isAnswer: MessageFilter = ({ id }) => id === answerMessageId(sent.id);
    if (!(await waiting.inCall(() => inbox.until(() => inbox.hasWakingMessage(isAnswer), signal))))
      throw new Error("Operation aborted");

    const messages = inbox.take(isAnswer);
    return { text: messages.map(({ text }) => text).join(), messages: messages.map(({ id }) => id) };
  }
}

function parseCall(given: unknown): ContactCall {
  const fields = fieldsOf(given, { question: "message", text: "message", questions: "interview" }, example);
  const interview = parseIfJson(fields.interview);
  const form = isFields(interview) ? interview : { questions: interview };
  const questions = [parseIfJson(form.questions) ?? []].flat().map(fieldOf);

  const { reason: written = questions.length > 0 ? "interview_request" : "need_decision" } = fields;
  const reason = contactReasons.find((each) => each === String(written).toLowerCase().replace(/[ -]/g, "_"));
  if (!reason) throw usageError(`reason must be one of ${contactReasons.join(", ")}.`, example);

  const message = asText(fields.message ?? form.title)?.trim() || (questions.length > 0 && "Some questions:");
  if (!message) throw usageError("message is missing.", example);

  const call = { reason, message, ...(questions.length > 0 && { interview: { questions } }) };
  if (JSON.stringify(call).length > limits.childMessageCharacters)
    throw new Error(
      "The message is over the limit of 16 KiB. Shorten it, or name a file that holds the rest.",
    );
  return call;
}

function fieldOf(given: unknown): Field {
  const written = isFields(given) ? given : { question: given };
  const question = written.question ?? written.text ?? written.prompt ?? written.label;
  if (typeof question !== "string" || question.trim() === "")
    throw usageError("Each question of an interview needs its text.", interviewExample);

  const options = [parseIfJson(written.options ?? written.choices) ?? []]
    .flat()
    .map((option) => asText(isFields(option) ? (option.label ?? option.value ?? option) : option) ?? "");
  const isMultiple = written.multiple === true || written.multiSelect === true || written.type === "multi";
  return options.length > 0 ? { question, options, ...(isMultiple && { isMultiple }) } : { question };
}
