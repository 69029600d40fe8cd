import * as vscode from "vscode";
import type { ChangedFile } from "../../api/handoffs.ts";
import { addressOf, type ChildSubject } from "../target.ts";

/** The files of each handoff that waits, fetched once for each revision. */
export class HandoffChanges {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  private readonly known = new Map<string, { revision: number; files?: ChangedFile[] }>();

  /** Has none until they have come, and `onDidChange` then fires. */
  of(subject: ChildSubject): ChangedFile[] | undefined {
    const { runId, handoff } = subject.child;
    if (handoff?.state !== "ready") return undefined;

    const cached = this.known.get(runId);
    if (cached?.revision === handoff.revision) return cached.files;

    const entry: { revision: number; files?: ChangedFile[] } = { revision: handoff.revision };
    this.known.set(runId, entry);
    filesOf(subject).then(
      (files) => {
        entry.files = files;
        this.changed.fire();
      },
      // The row then has no files, and a click on it says why.
      () => {},
    );
    return undefined;
  }

  dispose(): void {
    this.changed.dispose();
  }
}

/** As last captured, which is what an apply takes. */
export function filesOf(subject: ChildSubject): Promise<ChangedFile[]> {
  return subject.project.client.call("handoff.files", {
    ...addressOf(subject),
    against: "base",
    isFresh: false,
  });
}
