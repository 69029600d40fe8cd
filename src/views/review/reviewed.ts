import * as vscode from "vscode";
import { plainText } from "../../base/text.ts";
import { handoffTitle } from "../../format/runs.ts";
import { type ChildSubject, targetOf } from "../target.ts";

const storageKey = "reviewedRevisions";
const maxRemembered = 200;

/** Remembers which revision of each handoff the user last saw, so that no other revision is applied by accident. */
export class ReviewedRevisions {
  private readonly memory: vscode.Memento;

  constructor(memory: vscode.Memento) {
    this.memory = memory;
  }

  /** Records that the user saw a revision. The work of a running child has no revision, and counts as 0. */
  note(subject: ChildSubject, revision: number): void {
    const others = this.all.filter(([id]) => id !== idOf(subject));
    void this.memory.update(storageKey, [...others, [idOf(subject), revision]].slice(-maxRemembered));
  }

  /** Returns `false` if a handoff has changed since its review and the user does not choose to continue. */
  async confirm(subjects: ChildSubject[]): Promise<boolean> {
    const seen = new Map(this.all);

    for (const subject of subjects) {
      const { revision, state } = subject.child.handoff ?? {};
      if (state !== "ready" || (seen.get(idOf(subject)) ?? revision) === revision) continue;

      const [review, proceed] = ["Review", "Continue Without Review"];
      const question = plainText(`${handoffTitle(subject.child)} has changed since you reviewed it.`);
      const choice = await vscode.window.showWarningMessage(question, { modal: true }, review, proceed);
      if (choice === review) await vscode.commands.executeCommand("piLanes.review", targetOf(subject));
      if (choice !== proceed) return false;
      this.note(subject, revision ?? 0);
    }
    return true;
  }

  private get all(): [string, number][] {
    return this.memory.get(storageKey, []);
  }
}

/** Returns an id that is the same for all children that share the handoff, such as the stages of a lane. */
function idOf({ child }: ChildSubject): string {
  return `${child.handoff?.run}/${child.handoff?.lane ?? child.key}`;
}
