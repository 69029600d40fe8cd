import { questionText } from "../../api/questions.ts";
import { plainText } from "../../base/text.ts";
import type { Invocation } from "../invocation.ts";

export async function questions(invocation: Invocation): Promise<void> {
  const open = (await invocation.connectIfStore()?.call("questions.list", {})) ?? [];

  invocation.print(open, () => [
    ...open.map((each) =>
      plainText(`${each.id}  ${each.key} of run ${each.run} asks:\n${questionText(each)}\n`),
    ),
    open.length > 0 ? `To answer: pi-lanes answer ${open[0]?.id} "…"` : "No question is open.",
  ]);
}

export async function answer(invocation: Invocation, id: string, words: string[]): Promise<void> {
  invocation.requireStore(`question "${id}"`);
  const { env } = invocation;
  const question = await invocation
    .connect()
    .call("question.answer", { id, text: words.join(" "), by: "person", env });
  invocation.print(question, () => [`Answered. To follow it: pi-lanes wait ${question.run}`]);
}
