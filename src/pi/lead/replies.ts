import { delegationTools } from "../../api/child-tools.ts";
import { answeredBy, questionsOf } from "../../api/questions.ts";
import { oneLine } from "../../base/text.ts";
import { asText, fieldsOf, miscall } from "../loose.ts";
import type { Delegation } from "./delegation.ts";
import { describeQuestion } from "./telling.ts";
import type { ToolReply } from "./waiting.ts";

// The tool with which a lead answers its children.

const example = `${delegationTools.replies}({ action: "reply", replyTo: "9c41e2ab", message: "Yes, keep it." })`;
const aliases = { id: "replyTo", requestId: "replyTo", answer: "message", reply: "message", text: "message" };

export interface ReplyCall {
  action: "pending" | "reply";
  replyTo?: string;
  message?: string;
}

export function replyCallOf(given: unknown): ReplyCall {
  const { action, replyTo, message } = fieldsOf(given, aliases, example);
  const word = asText(action)?.toLowerCase() ?? (message === undefined ? "pending" : "reply");

  if (["pending", "list", "status"].includes(word)) return { action: "pending" };
  if (word !== "reply" && word !== "answer") throw miscall('action must be "pending" or "reply".', example);
  if (!asText(message)?.trim()) throw miscall("message is missing.", example);
  return {
    action: "reply",
    ...(replyTo !== undefined && { replyTo: asText(replyTo) }),
    message: asText(message),
  };
}

/** Only the questions of this session's own children are its to see. Those of their children are theirs. */
export async function supervise(
  delegation: Delegation,
  { action, replyTo, message = "" }: ReplyCall,
): Promise<ToolReply> {
  const { registry, env } = delegation;
  const runs = await delegation.ownRuns(registry.open);
  const open = runs.flatMap((run) =>
    run.children.flatMap((child) => questionsOf(child).map((question) => ({ run, child, question }))),
  );
  const ids = open.map(({ question }) => question.id);

  if (action === "pending") {
    const texts = open.map(({ run, child, question }) => describeQuestion(run, child, question));
    return { text: texts.join("\n\n") || "No question waits for you.", messages: ids };
  }

  const [id, other] = ids.filter((each) => each.startsWith(replyTo ?? ""));
  if (id && !other) {
    const { key } = await delegation.ask("question.answer", { id, text: message, by: "lead", env });
    return {
      text: `"${key}" has your answer and goes on. Its run's result will come to you as a message.`,
      messages: [id],
    };
  }

  const messages = (await delegation.ownRuns()).flatMap(({ children }) =>
    children.flatMap((child) => child.messages),
  );
  const { answer } = messages.find((each) => each.id === replyTo) ?? {};
  if (answer)
    throw new Error(
      `That has already been answered ${answeredBy[answer.by]}: "${oneLine(answer.text)}". To say more, steer the child.`,
    );
  throw miscall(
    `replyTo must name one open question of your own children. Those are: ${ids.join(", ") || "none"}.`,
    example,
  );
}
