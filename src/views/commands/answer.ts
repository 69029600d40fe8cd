import * as vscode from "vscode";
import { type ChildMessage, type Field, interviewAnswer, questionsOf } from "../../api/questions.ts";
import { oneLine } from "../../base/text.ts";
import { childTitle } from "../../format/runs.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseChild } from "../target.ts";
import { notificationText, pickText } from "../text.ts";

export async function answer(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Answer whose question?",
    otherwise: "No question is open.",
    child: (child) => questionsOf(child).length > 0,
    titleOf: childTitle,
    describeChild: (child) => questionsOf(child)[0]?.message ?? "",
  });
  if (!subject) return;

  const { project, child } = subject;
  const { question: id } = (given ?? {}) as { question?: string };
  const question = id ? child.messages.find((each) => each.id === id) : questionsOf(child)[0];
  if (!question?.isOpen) {
    const { by, text } = question?.answer ?? {};
    const news = by ? `The ${by} has already answered: ${text}` : "That question is no longer open.";
    return void vscode.window.showInformationMessage(notificationText(news));
  }

  const text = await askUser(`${childTitle(child)} asks`, question);
  if (text)
    await project.client.call("question.answer", { id: question.id, text, by: "person", env: project.env });
}

/** An interview is one step for each of its questions. */
async function askUser(title: string, { message, form }: ChildMessage): Promise<string | undefined> {
  if (!form) return askText(title, message);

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
  if (!options) return askText(title, question);

  const items = options.map((option): vscode.QuickPickItem & { option?: string } => ({
    label: pickText(option),
    option,
  }));
  const picked = await vscode.window.showQuickPick(
    [...items, { label: "$(edit) Something else…", alwaysShow: true }],
    {
      title,
      placeHolder: oneLine(question, 400),
      canPickMany: isMultiple,
      ignoreFocusOut: true,
    },
  );
  if (!picked) return undefined;

  const chosen: (string | undefined)[] = [];
  for (const { option } of [picked].flat() as typeof items)
    chosen.push(option ?? (await askText(title, question)));
  return chosen.includes(undefined) ? undefined : chosen.join(", ") || "None of these.";
}

async function askText(title: string, question: string): Promise<string | undefined> {
  return vscode.window.showInputBox({
    title,
    prompt: notificationText(question),
    ignoreFocusOut: true,
    validateInput: (text) =>
      text.trim() ? undefined : "Write an answer, or press Escape to leave the question open.",
  });
}
