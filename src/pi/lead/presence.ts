import { rmSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { identify } from "../../protocol/processes.ts";
import { leadFile } from "../../protocol/project.ts";
import type { Delegation } from "./delegation.ts";

/**
 * Says which process has the session, from when that has a run. The editor then shows its terminal, rather than open
 * the session a second time. Gives the way to take that back.
 */
export function announcePresence({ inbox, ledger, standing }: Delegation): () => void {
  const file = leadFile(standing.project.store, standing.id);
  let isAnnounced = false;

  const announce = async (): Promise<void> => {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeFileAtomic(file, JSON.stringify(await identify(process.pid)), { fsync: false });
  };
  const stop = inbox.onChange(() => {
    if (isAnnounced || ledger.all.length === 0) return;
    isAnnounced = true;
    // The host shares this disk, and is the one that tells the person.
    announce().catch(() => {});
  });
  inbox.changed();

  return () => {
    stop();
    if (isAnnounced) rmSync(file, { force: true });
  };
}
