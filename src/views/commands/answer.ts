import * as vscode from "vscode";
import {
  answeredBy,
  type ChildMessage,
  type Field,
  interviewAnswer,
  questionsOf,
} from "../../api/questions.ts";
import { oneLine } from "../../base/text.ts";
import { childTitle } from "../../format/runs.ts";
import { askText, notificationText, notify, pickText } from "../dialogs.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseChild } from "../target.ts";

export async function answer(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Answer which question?",
    ifNone: "No question is open.",
    child: (child) => questionsOf(child).length > 0,
    describeChild: (child) => questionsOf(child)[0]?.message ?? "",
  });
  if (!subject) return;

  const { project, child } = subject;
  const { question: id } = (given ?? {}) as { question?: string };
  const question = id ? child.messages.find((each) => each.id === id) : questionsOf(child)[0];
  if (!question?.isOpen) {
    const { by, text } = question?.answer ?? {};
    const state = by ? `was already answered ${answeredBy[by]}: ${text}` : "is no longer open.";
    return void notify("info", `That question ${state}`);
  }

  const text = await askUser(`${childTitle(child)} asks`, question);
  if (text)
    await project.client.call("question.answer", { id: question.id, text, by: "person", env: project.env });
}

/** Asks for the answer. An interview takes one step for each of its questions. */
async function askUser(title: string, { message, form }: ChildMessage): Promise<string | undefined> {
  if (!form) return askAnswer(title, message);

  const answers: string[] = [];
  for (const [index, field] of form.entries()) {
    const given = await askField(`${title}: ${pickText(message)} (${index + 1}/${form.length})`, field);
    if (given === undefined) return undefined;
    answers.push(given);
  }
  return interviewAnswer(form, answers);
}

async function askField(
  title: string,
  { question, options, isMultiple }: Field,
): Promise<string | undefined> {
  if (!options) return askAnswer(title, question);

  const items = options.map((option): vscode.QuickPickItem & { option?: string } => ({
    label: pickText(option),
    option,
  }));
  const picked = await vscode.window.showQuickPick(
    [...items, { label: "$(edit) Something else…", alwaysShow: true }],
    { title, placeHolder: oneLine(question, 400), canPickMany: isMultiple, ignoreFocusOut: true },
  );
  if (!picked) return undefined;

  const chosen: (string | undefined)[] = [];
  for (const { option } of [picked].flat() as typeof items)
    chosen.push(option ?? (await askAnswer(title, question)));
  return chosen.includes(undefined) ? undefined : chosen.join(", ") || "None of these.";
}

function askAnswer(title: string, question: string): Promise<string | undefined> {
  const ifEmpty = "Write an answer, or press Escape to leave the question open.";
  return askText(title, notificationText(question), { ifEmpty });
}
