import { once } from "node:events";
import { lstatSync, rmSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { addressFile } from "../../platform/project.ts";
import { makePrivateFolder } from "../../platform/sockets.ts";
import { readIfPresent } from "../../platform/store-lookup.ts";

/** The host's socket, and the file in the store that leads clients to it. */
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

  /** Makes whatever is missing, for example after a cleaner of `/tmp` has been by. Open connections stay. */
  async ensure(): Promise<void> {
    if (!this.identity || this.identity !== this.identityOfFile()) await this.listen();

    const address = addressFile(this.store);
    if (this.server && readIfPresent(address) !== this.socket)
      writeFileAtomic.sync(address, this.socket, { fsync: false });
  }

  /** This removes the socket's file, so it must not happen once that is the next host's. */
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
    // The file exists by now, unless the error is on its way.
    this.identity = this.identityOfFile();
    await once(this.server, "listening");
  }

  private identityOfFile(): string | undefined {
    const found = lstatSync(this.socket, { throwIfNoEntry: false });
    return found && `${found.ino} ${found.birthtimeMs}`;
  }
}
