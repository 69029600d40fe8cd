import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { processIdentity } from "../../../../api/params.ts";
import { identify, liveness, type ProcessIdentity } from "../../../../platform/processes.ts";
import { makePrivateFolder } from "../../../../platform/sockets.ts";

const looks = 100;
const lookEveryMs = 20;

/** Tracks the process of a project's tmux server. If its socket is removed, tmux would start a second server. */
export class TmuxServer {
  private readonly socket: string;
  private readonly file: string;
  private known: ProcessIdentity | undefined;
  private restoring: Promise<void> | undefined;

  constructor(socket: string, file: string) {
    this.socket = socket;
    this.file = file;
  }

  async remember(pid: number): Promise<void> {
    try {
      const identity = await identify(pid);
      if (!identity || JSON.stringify(identity) === JSON.stringify(this.known)) return;
      this.known = identity;
      await writeFile(this.file, JSON.stringify(identity));
    } catch {
      // The session is already open, so this must not count as a failure. The journal reports a full disk.
    }
  }

  /** Makes a live server create its socket again if the socket was removed. Never rejects. */
  async restoreSocket(): Promise<void> {
    if (existsSync(this.socket)) return;

    this.restoring ??= this.signal()
      // If no server is found, the next tmux command starts one or says why it cannot.
      .catch(() => {})
      .finally(() => {
        this.restoring = undefined;
      });
    await this.restoring;
  }

  private async signal(): Promise<void> {
    makePrivateFolder(dirname(this.socket));
    const server = this.known ?? processIdentity.parse(JSON.parse(await readFile(this.file, "utf8")));
    if ((await liveness(server)) !== "alive") return;

    process.kill(server.pid, "SIGUSR1");
    for (let look = 0; look < looks && !existsSync(this.socket); look++) await sleep(lookEveryMs);
  }
}
