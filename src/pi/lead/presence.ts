import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { identify } from "../../platform/processes.ts";
import { type LeadPresence, leadFile } from "../../platform/project.ts";
import type { Delegation } from "./delegation.ts";

/**
 * Keeps the lead's file in the store up to date once the lead has a run. The editor uses the file to find the lead's
 * terminal. The file also lists the runs of an unsaved session, since pi saves no session before its first prompt.
 * Returns the function that stops the updates.
 */
export function publishPresence({ inbox, registry, leadContext, context }: Delegation): () => void {
  const file = leadFile(leadContext.project.store, leadContext.id);
  const unsaved = (): string[] =>
    existsSync(context.sessionManager.getSessionFile() ?? "") ? [] : registry.open;
  let pi: LeadPresence["pi"];
  let written: string | undefined;

  const write = (presence: LeadPresence): void => {
    const text = JSON.stringify(presence);
    if (text === written) return;
    written = text;

    try {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      if (presence.pi || presence.runs.length > 0) writeFileAtomic.sync(file, text);
      else rmSync(file, { force: true });
    } catch {
      // The host writes to the same disk, and reports the problem to the user.
    }
  };

  if (registry.all.length === 0 && existsSync(file))
    for (const run of (JSON.parse(readFileSync(file, "utf8")) as LeadPresence).runs) registry.mark(run, true);

  const stop = inbox.onChange(() => registry.all.length > 0 && write({ pi, runs: unsaved() }));
  void identify(process.pid).then((found) => {
    pi = found;
    inbox.changed();
  });

  return () => {
    stop();
    if (written) write({ runs: unsaved() });
  };
}
