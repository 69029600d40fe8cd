import assert from "node:assert/strict";
import { resolveModel } from "../../src/config/models.ts";

describe("the name of a model", () => {
  const models = ["one/quick-4-5", "one/shared", "two/shared"];
  const spellings = {
    quick: "one/quick-4-5",
    shared: "shared",
    "one:quick-4.5:high": "one/quick-4-5:high",
    "Quick-4-5-20251001": "one/quick-4-5",
  };

  for (const [given, wanted] of Object.entries(spellings))
    it(`${given} reaches pi as ${wanted}`, () => assert.equal(resolveModel(given, models), wanted));

  it("goes to the preferred provider", () =>
    assert.equal(resolveModel("shared", models, "two"), "two/shared"));

  it("never moves to another provider", () =>
    assert.throws(() => resolveModel("two:quick-4.5", models), /no model/));
});
