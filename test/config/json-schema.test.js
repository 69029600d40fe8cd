import assert from "node:assert/strict";
import { compileSchema } from "../../src/config/json-schema.ts";

describe("a schema", () => {
  it("whose pattern backtracks reports an error, and keeps working", () => {
    const check = compileSchema({ type: "string", pattern: "^([a-z]+ ?)+$" });
    assert.match(check(`${"a".repeat(60)}!`), /took too long/);
    assert.equal(check("all is well"), undefined);
  });
});
