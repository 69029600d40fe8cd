import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { eachInWorld } from "../support/world.js";

describe("pi-lanes validate", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("tells a sound script from a faulty one and from no script, and writes nothing", async () => {
    const validate = async (path) => {
      const { exitCode, stdout } = await world.cli("validate", path, "--json");
      return [exitCode, JSON.parse(stdout)];
    };

    assert.deepEqual(await validate("workflows/two-features.js"), [
      0,
      { ok: true, errors: [], warnings: [] },
    ]);
    assert.deepEqual(await validate(world.script("\ufeff// a\r\nreturn (;")), [
      1,
      {
        ok: false,
        errors: [{ message: "Syntax error: Unexpected token.", line: 2, column: 9 }],
        warnings: [],
      },
    ]);
    for (const path of ["missing.js", "src", world.script(" \n")]) assert.equal((await validate(path))[0], 2);
    assert.equal(existsSync(world.store), false);
  });
});
