import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { PiEntry } from "../../pi-support/session-entries.ts";
import type { OwnRuns } from "../../tools/caller.ts";

const entryType = "pi-lanes-run";

interface Mark {
  /** A forked or cloned session inherits the marks of the original session, but does not own those runs. */
  owner: string;
  run: string;
  isOpen: boolean;
}

/**
 * Records a session's runs in the session itself. A run is open from just before it starts or resumes until all of its
 * notifications have been read, so a session without an open run needs no host.
 */
export class RunRegistry implements OwnRuns {
  private readonly pi: ExtensionAPI;
  private readonly owner: string;
  private readonly runs = new Map<string, boolean>();

  constructor(pi: ExtensionAPI, context: ExtensionContext, owner: string, earlierOwners: string[] = []) {
    this.pi = pi;
    this.owner = owner;

    for (const { customType, data } of context.sessionManager.getEntries() as PiEntry[]) {
      const mark = customType === entryType ? (data as Mark) : undefined;
      if (mark && [owner, ...earlierOwners].includes(mark.owner)) this.runs.set(mark.run, mark.isOpen);
    }
  }

  get all(): string[] {
    return [...this.runs.keys()];
  }

  get open(): string[] {
    return this.all.filter((run) => this.runs.get(run));
  }

  mark(run: string, isOpen: boolean): void {
    if (this.runs.get(run) === isOpen) return;
    this.pi.appendEntry<Mark>(entryType, { owner: this.owner, run, isOpen });
    this.runs.set(run, isOpen);
  }
}
