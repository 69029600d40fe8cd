import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, rmSync, statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Listener } from "../../src/orchestrator/server/listener.ts";
import { addressFile } from "../../src/platform/project.ts";
import { scratchFolder } from "../support/world.js";

describe("the host's listener", () => {
  it("makes the folder of the sockets again, and keeps its connections", async () => {
    const store = scratchFolder();
    const folder = join(store, "sockets");
    const listener = new Listener(store, join(folder, "a.host"), (socket) => socket.pipe(socket));
    const dial = () => connect(readFileSync(addressFile(store), "utf8"));
    const echo = async (socket) => {
      socket.write("hello");
      return String(await once(socket, "data"));
    };

    await listener.ensure();
    const before = dial();
    await echo(before);
    rmSync(folder, { recursive: true });
    await listener.ensure();

    const sockets = [before, dial()];
    assert.deepEqual(await Promise.all(sockets.map(echo)), ["hello", "hello"]);
    assert.equal(statSync(folder).mode & 0o777, 0o700);
    for (const socket of sockets) socket.destroy();
    listener.close();
    rmSync(store, { recursive: true });
  });
});
