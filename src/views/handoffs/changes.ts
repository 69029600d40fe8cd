import * as vscode from "vscode";
import type { ChangedFile } from "../../api/handoffs.ts";
import type { HostApi } from "../../api/methods.ts";
import { addressOf, type ChildSubject } from "../target.ts";

/** Caches the changed files of each ready handoff. They are fetched once for each revision. */
export class HandoffChanges {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  private readonly known = new Map<string, { revision: number; files?: ChangedFile[] }>();

  /** Returns `undefined` until the files have been fetched. `onDidChange` fires at that point. */
  of(subject: ChildSubject): ChangedFile[] | undefined {
    const { runId, handoff } = subject.child;
    if (handoff?.state !== "ready") return undefined;

    const cached = this.known.get(runId);
    if (cached?.revision === handoff.revision) return cached.files;

    const entry: { revision: number; files?: ChangedFile[] } = { revision: handoff.revision };
    this.known.set(runId, entry);
    // After a failure the row has no files, and a click on the row shows the error.
    fetchFiles(subject).then(
      (files) => {
        entry.files = files;
        this.changed.fire();
      },
      () => {},
    );
    return undefined;
  }

  dispose(): void {
    this.changed.dispose();
  }
}

/** Lists the files that a handoff changes. By default it uses the last capture, as an apply does. */
export function fetchFiles(
  subject: ChildSubject,
  options: Partial<HostApi["handoff.files"]["params"]> = {},
): Promise<ChangedFile[]> {
  const { client } = subject.project;
  return client.call("handoff.files", { ...addressOf(subject), against: "base", isFresh: false, ...options });
}
