import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { PiEntry } from "../../pi-support/session-entries.ts";
import type { OwnRuns } from "../../tools/caller.ts";
import type { LeadContext } from "./delegation.ts";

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
export function runRegistry(
  pi: ExtensionAPI,
  context: ExtensionContext,
  { id: owner, earlierIds = [] }: LeadContext,
): OwnRuns {
  const runs = new Map<string, boolean>();
  for (const { customType, data } of context.sessionManager.getEntries() as PiEntry[]) {
    const mark = customType === entryType ? (data as Mark) : undefined;
    if (mark && [owner, ...earlierIds].includes(mark.owner)) runs.set(mark.run, mark.isOpen);
  }

  return {
    get all() {
      return [...runs.keys()];
    },
    get open() {
      return [...runs.keys()].filter((run) => runs.get(run));
    },
    mark(run, isOpen) {
      if (runs.get(run) === isOpen) return;
      pi.appendEntry<Mark>(entryType, { owner, run, isOpen });
      runs.set(run, isOpen);
    },
  };
}
