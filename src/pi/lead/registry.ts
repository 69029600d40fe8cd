import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { TranscriptEntry } from "../../pi-support/session-entries.ts";

const entryType = "pi-lanes-run";

interface Mark {
  /** A forked or cloned session has the marks of the one that it came from, and not its runs. */
  owner: string;
  run: string;
  isOpen: boolean;
}

/**
 * The runs that a session has started, kept in the session itself. One is open from just before it is started or
 * resumed until all its news has been read, so a session with none open needs no host.
 */
export class RunRegistry {
  private readonly pi: ExtensionAPI;
  private readonly owner: string;
  private readonly runs = new Map<string, boolean>();

  constructor(pi: ExtensionAPI, context: ExtensionContext, owner: string, earlierOwners: string[] = []) {
    this.pi = pi;
    this.owner = owner;

    for (const { customType, data } of context.sessionManager.getEntries() as TranscriptEntry[]) {
      const mark = customType === entryType ? (data as Mark) : undefined;
      if (mark && [owner, ...earlierOwners].includes(mark.owner)) this.runs.set(mark.run, mark.isOpen);
    }
  }

  /** Oldest first. Some may have been refused, and so never have been. */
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
