import type { ChildView, RunView } from "./runs.ts";

// The messages from a child to whoever started it, and the text with which a question is shown to the user.

export const contactReasons = ["need_decision", "interview_request", "progress_update"] as const;

/** One question of an interview. */
export interface Field {
  question: string;
  options?: string[];
  /** Several of the options may be chosen. */
  isMultiple?: boolean;
}

export interface ChildMessage {
  id: string;
  /** The host sends `needs_attention` on behalf of a child that has been silent for a long time. */
  reason: (typeof contactReasons)[number] | "needs_attention";
  message: string;
  form?: Field[];
}

/** `nobody` marks the automatic answer of an unattended run. `person` is the stored name for the user. */
export const answerers = ["person", "lead", "nobody"] as const;
export const answeredBy = {
  person: "by the user",
  lead: "by the lead",
  nobody: "automatically, because the run is unattended",
};

export interface ChildMessageView extends ChildMessage {
  at: number;
  /** The child is waiting for an answer to this message. */
  isOpen: boolean;
  answer?: { text: string; by: (typeof answerers)[number] };
}

export interface Question extends ChildMessage {
  run: string;
  key: string;
  askedAt: number;
}

export function isQuestion({ reason }: ChildMessage): boolean {
  return reason === "need_decision" || reason === "interview_request";
}

export function questionsOf(child: Pick<ChildView, "messages">): ChildMessageView[] {
  return child.messages.filter(({ isOpen }) => isOpen);
}

export function questionsIn(run: RunView): Question[] {
  return run.children.flatMap((child) =>
    questionsOf(child).map(({ id, reason, message, form, at }) => ({
      id,
      run: run.id,
      key: child.key,
      reason,
      message,
      form,
      askedAt: at,
    })),
  );
}

/** Returns the question, followed by the fields of its form if it has one. */
export function questionText({ message, form = [] }: ChildMessage): string {
  const fields = form.map(({ question, options, isMultiple }, index) => {
    const choice = options ? ` (${isMultiple ? "any of" : "one of"}: ${options.join(" | ")})` : "";
    return `${index + 1}. ${question}${choice}`;
  });
  return [message, ...fields].join("\n");
}

/** Formats the answers together with their questions, so that the text can be read by itself. */
export function interviewAnswer(form: Field[], answers: string[]): string {
  return form.map(({ question }, index) => `${index + 1}. ${question}\n   ${answers[index]}`).join("\n");
}
