import { once } from "node:events";
import { lstatSync, rmSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { addressFile } from "../../platform/project.ts";
import { makePrivateFolder } from "../../platform/sockets.ts";
import { readIfPresent } from "../../platform/store-lookup.ts";

/** Owns the host's socket, and the file in the store that tells clients the socket's path. */
export class Listener {
  private readonly store: string;
  private readonly socket: string;
  private readonly accept: (socket: Socket) => void;
  private server: Server | undefined;
  private identity: string | undefined;

  constructor(store: string, socket: string, accept: (socket: Socket) => void) {
    this.store = store;
    this.socket = socket;
    this.accept = accept;
  }

  /** Creates the socket or the address file if it is missing, as after a clean-up of `/tmp`. Connections stay open. */
  async ensure(): Promise<void> {
    if (!this.identity || this.identity !== this.identityOfFile()) await this.listen();

    const address = addressFile(this.store);
    if (this.server && readIfPresent(address) !== this.socket)
      writeFileAtomic.sync(address, this.socket, { fsync: false });
  }

  /** Stops listening and removes the socket's file. Do not call this after the next host has taken that path. */
  close(): void {
    this.server?.close();
    this.server = undefined;
    this.identity = undefined;
  }

  private async listen(): Promise<void> {
    this.close();
    makePrivateFolder(dirname(this.socket));
    rmSync(this.socket, { force: true });

    this.server = createServer(this.accept).listen(this.socket);
    // The file exists by now, unless the server is about to emit an error.
    this.identity = this.identityOfFile();
    await once(this.server, "listening");
  }

  private identityOfFile(): string | undefined {
    const found = lstatSync(this.socket, { throwIfNoEntry: false });
    return found && `${found.ino} ${found.birthtimeMs}`;
  }
}
