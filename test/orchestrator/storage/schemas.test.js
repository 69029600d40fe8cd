import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as input from "../../../src/api/params.ts";
import * as stored from "../../../src/orchestrator/storage/schemas/values.ts";
import { planOf, Stage, specOf } from "../../support/stage.js";
import { repository } from "../../support/world.js";

describe("the stored schemas", () => {
  it("read entries that are far beyond today's limits on input", async () => {
    const huge = "x".repeat(2 ** 21);
    const options = {
      gate: { command: huge, schema: { description: huge }, timeoutMs: 0 },
      outputSchema: { description: huge },
      toolBudget: { soft: 9, hard: -1, block: [] },
    };
    const spec = specOf(huge, { defaults: { ...options, model: "", baseRef: "HEAD~1" }, usageBudget: {} });
    const lane = { version: 1, key: `/${huge}`, claims: Array(1000).fill("") };
    const comment = {
      id: "c",
      path: "",
      object: "",
      side: "after",
      line: 0,
      endLine: 0,
      quote: huge,
      text: huge,
    };
    const entries = [
      { type: "run.started", spec },
      { type: "script.launched", call: 1, children: [{ ...planOf("a"), ...options, lane }] },
      { type: "review.commented", key: "a", comment },
    ];

    const stage = new Stage();
    stage.journal.append(entries.map((entry) => ({ run: "big", at: 1, entry })));
    const read = stage.journal.read("big", (records) => records.map(({ entry }) => entry));
    await stage.close();
    assert.deepEqual(read, JSON.parse(JSON.stringify(entries)));
  });

  it("import only types from the layers that validate input", () => {
    for (const file of globSync(join(repository, "src", "orchestrator", "storage", "schemas", "*.ts")))
      assert.doesNotMatch(readFileSync(file, "utf8"), /^import (?!type)[^;]*\/(api|config)\//m, file);
  });

  // Reading drops a field that the stored schema lacks, and the type checker does not notice that.
  it("have every field of the input that they store", () => {
    const fieldsOf = (schema) => Object.keys((schema.out ?? schema).shape ?? {}).sort();
    const validators = new Map(Object.entries(input));
    for (const [name, schema] of Object.entries(stored))
      if (validators.has(name)) assert.deepEqual(fieldsOf(schema), fieldsOf(validators.get(name)), name);
  });
});
