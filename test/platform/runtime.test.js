import assert from "node:assert/strict";
import { startServe } from "../../src/platform/runtime.ts";
import { eachInWorld, repository } from "../support/world.js";

describe("the runtime", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("starts a host although an update has removed the Node that it was made with", async () => {
    const runtime = { node: `${world.home}/removed/node`, folder: repository };
    await startServe(runtime, { root: world.root, store: world.store }, world.env);

    assert.deepEqual((await world.client().call("status", { limit: 1 })).runs, []);
  });
});
