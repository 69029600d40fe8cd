import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { identify } from "../../platform/processes.ts";
import { type LeadPresence, leadFile } from "../../platform/project.ts";
import type { Delegation } from "./delegation.ts";

/**
 * Keeps a lead's file in the store, from when it has a run. By it the editor finds the lead's terminal, and a session
 * that pi never saved finds its runs: pi saves none before its model is spoken to. Gives the way to leave.
 */
export function keepPresence({ inbox, registry, leadContext, context }: Delegation): () => void {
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
      // The host shares this disk, and is the one that tells the person.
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
