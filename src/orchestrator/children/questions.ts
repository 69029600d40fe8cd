import { answeredBy, type ChildMessageView, type Question, questionsIn } from "../../api/questions.ts";
import { LanesError } from "../../base/errors.ts";
import { onlyMatch } from "../../base/prefix.ts";
import { oneLine } from "../../base/text.ts";
import type { Runs } from "../state/runs.ts";
import { runView } from "../state/views.ts";
import { releasesOfStale } from "./intervention.ts";

/** Returns the open questions, oldest first. A run with an open question is always active. */
export function listQuestions(runs: Runs): Question[] {
  return runs
    .active()
    .flatMap((run) => questionsIn(runView(run)))
    .sort((a, b) => a.askedAt - b.askedAt);
}

/** Answers the question whose id starts with `prefix`. The first answer wins, and repeating that answer does nothing. */
export function answer(runs: Runs, prefix: string, given: NonNullable<ChildMessageView["answer"]>): Question {
  const matches = runs
    .active()
    .flatMap((run) =>
      [...run.state.children.values()].flatMap(({ plan: { key }, messages }) =>
        [...messages.values()]
          .filter(({ id, isOpen, answer }) => id.startsWith(prefix) && (isOpen || answer))
          .map((question) => ({ run, key, question })),
      ),
    );
  const advice =
    'A question closes when it is answered or its child continues. "pi-lanes questions" lists the open ones.';
  const { run, key, question } = onlyMatch(matches, { kind: "open question", typed: prefix, advice });
  const { id, reason, message, form, at, answer: first } = question;
  if (first && (first.text !== given.text || first.by !== given.by)) {
    throw new LanesError(
      "already_answered",
      `Question ${id} has already been answered ${answeredBy[first.by]}: "${oneLine(first.text)}". To tell "${key}" more, steer it.`,
    );
  }

  run.recordAll([run, first ? [] : [{ type: "child.answered", key, id, ...given }]], ...releasesOfStale(run));
  return { id, run: run.id, key, reason, message, form, askedAt: at };
}
