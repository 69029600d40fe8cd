import * as vscode from "vscode";
import { plainText } from "../../base/text.ts";
import { handoffTitle } from "../../format/runs.ts";
import { type ChildSubject, targetOf } from "../target.ts";

const storageKey = "reviewedRevisions";
const mostRemembered = 200;

/** Remembers which revision of each handoff the user last saw, so that an open review never applies another. */
export class ReviewedRevisions {
  private readonly memory: vscode.Memento;

  constructor(memory: vscode.Memento) {
    this.memory = memory;
  }

  /** Work that is still running has no revision, and counts as 0. */
  note(subject: ChildSubject, revision: number): void {
    const others = this.all.filter(([id]) => id !== idOf(subject));
    void this.memory.update(storageKey, [...others, [idOf(subject), revision]].slice(-mostRemembered));
  }

  /** Resolves to `false` if a handoff has changed since its review, and the user does not want it unseen. */
  async confirm(subjects: ChildSubject[]): Promise<boolean> {
    const seen = new Map(this.all);

    for (const subject of subjects) {
      const { revision, state } = subject.child.handoff ?? {};
      if (state !== "ready" || (seen.get(idOf(subject)) ?? revision) === revision) continue;

      const [review, goOn] = ["Review", "Continue Without Review"];
      const question = plainText(`${handoffTitle(subject.child)} has changed since you reviewed it.`);
      const choice = await vscode.window.showWarningMessage(question, { modal: true }, review, goOn);
      if (choice === review) await vscode.commands.executeCommand("piLanes.review", targetOf(subject));
      if (choice !== goOn) return false;
      this.note(subject, revision ?? 0);
    }
    return true;
  }

  private get all(): [string, number][] {
    return this.memory.get(storageKey, []);
  }
}

/** A handoff has one source and one place in the store, whichever of its children it is reached through. */
function idOf({ child }: ChildSubject): string {
  return `${child.handoff?.run}/${child.handoff?.lane ?? child.key}`;
}
