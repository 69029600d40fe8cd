import { delegationTools } from "../api/child-tools.ts";
import { answeredBy, questionsOf } from "../api/questions.ts";
import { oneLine } from "../base/text.ts";
import { asText, fieldsOf, usageError } from "./arguments.ts";
import type { Caller, ToolReply } from "./caller.ts";
import { describeQuestion } from "./messages.ts";
import { ownRuns } from "./targets.ts";

const example = `${delegationTools.replies}({ action: "reply", replyTo: "9c41e2ab", message: "Yes, keep it." })`;
const aliases = { id: "replyTo", requestId: "replyTo", answer: "message", reply: "message", text: "message" };

export interface ReplyCall {
  action: "pending" | "reply";
  replyTo?: string;
  message?: string;
}

export function parseReplyCall(given: unknown): ReplyCall {
  const { action, replyTo, message } = fieldsOf(given, aliases, example);
  const word = asText(action)?.toLowerCase() ?? (message === undefined ? "pending" : "reply");

  if (["pending", "list", "status"].includes(word)) return { action: "pending" };
  if (word !== "reply" && word !== "answer")
    throw usageError('action must be "pending" or "reply".', example);
  if (!asText(message)?.trim()) throw usageError("message is missing.", example);
  return {
    action: "reply",
    ...(replyTo !== undefined && { replyTo: asText(replyTo) }),
    message: asText(message),
  };
}

/** Lists or answers the questions of the caller's own children. A nested child's question is for its own parent. */
export async function answerChildren(
  caller: Caller,
  { action, replyTo, message = "" }: ReplyCall,
): Promise<ToolReply> {
  const { registry, env } = caller;
  const runs = await ownRuns(caller, registry.open);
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
    const { key } = await caller.watcher.call("question.answer", { id, text: message, by: "lead", env });
    return {
      text: `"${key}" has your answer and continues. Its run's result will come to you as a message.`,
      messages: [id],
    };
  }

  const messages = (await ownRuns(caller)).flatMap(({ children }) =>
    children.flatMap((child) => child.messages),
  );
  const { answer } = messages.find((each) => each.id === replyTo) ?? {};
  if (answer)
    throw new Error(
      `That question has already been answered ${answeredBy[answer.by]}: "${oneLine(answer.text)}". To say more, steer the child.`,
    );
  throw usageError(
    `replyTo must name one open question of your own children. Open questions: ${ids.join(", ") || "none"}.`,
    example,
  );
}
