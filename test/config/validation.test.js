import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checkScript } from "../../src/config/workflows/script.ts";
import { examineScript } from "../../src/config/workflows/validation.ts";
import { repository } from "../support/world.js";

describe("validation", () => {
  /** "^" stands before the place that the error must name. */
  const faults = [
    [`const a = 1;\nconst b = ^;`, /Syntax error/],
    [`^}); (async function () {`, /Syntax error/],
    [`await runs.run(^"no spaces", {});`, /key "no spaces" must start/],
    [`await runs.run(^{ key: "a" });`, /key comes first/],
    [`await runs.all([{ key: "a" },\n  { key: ^\`a\` }]);`, /"a" is in this group twice/],
    [
      `await runs.lanes([{ key: "l", stages: [{ key: "s" }, { key: ^"s" }] }]);`,
      /"s" is in this group twice/,
    ],
    [`await runs.run("a", { baseRef: ^"HEAD~1" });`, /baseRef must be HEAD or/],
    [`const all = await runs.all(args.x);\nreturn all.^scan.output;`, /has no \.scan/],
    [`return (await runs.all([])).^scan;`, /has no \.scan/],
    [`const a = runs.run("a", {});\nreturn a.^output;`, /not awaited/],
    [`return runs.run("a", {}).^output;`, /not awaited/],
    [`await runs.run("a", { task: [^() => 1] });`, /a function/],
    [`emit({ n: ^1n });`, /a bigint/],
    [`await state.set("k", ^new Map());`, /a Map/],
    [`return { x: ^NaN };`, /NaN/],
    [`await ^import("node:fs");`, /cannot import/],
    [`await runs.run("a", { ^chain: [] });`, /Write a script instead/],
    [`await runs.all([{ key: "a", ^modle: args.model }]);`, /Did you mean "model"/],
    [
      `await runs.lanes([{ key: "l", stages: [{ key: "s", ^acceptance: { level: "checked" } }] }]);`,
      /skip a check/,
    ],
  ];

  for (const [marked, message] of faults) {
    it(`finds the fault in ${marked.replaceAll("\n", " ")}`, () => {
      const before = marked.slice(0, marked.indexOf("^")).split("\n");
      const { errors } = examineScript(marked.replace("^", ""));

      assert.deepEqual(
        errors.map(({ line, column }) => [line, column]),
        [[before.length, before.at(-1).length + 1]],
      );
      assert.match(errors[0].message, message);
    });
  }

  const sound = [
    `await runs.run(args.key, { baseRef: args.ref, model: undefined });`,
    `await runs.all([{ key: "a", ...args.x }, { key: "a", [args.y]: 1 }]);`,
    `await runs.run("a", {}); await runs.run("a", {});`,
    `const all = await runs.all([]); return [all.length, all[0].output, all.map((each) => each.output)];`,
    `let a = runs.run("a", {}); a = await a; return a.output;`,
    `const a = runs.run("a", {}); return a.then((a) => a.output);`,
    `const a = runs.run("a", {}); for (const { a } of [{ a: await b }]) emit(a.output);`,
    `const all = await runs.all([]); all.total = 1; return all.total;`,
    `function make() { return () => 1; } return { toJSON: () => 1 };`,
    `await runs.run("a", { acceptance: { level: "none" }, machine: args.machine, maxRuntimeMs: 1, async: true });`,
    `const emit = (f) => f(); emit(() => 1);`,
  ];

  for (const script of sound)
    it(`passes ${script}`, () => assert.deepEqual(examineScript(script).errors, []));

  it("only warns of a nested async function", () => {
    const { errors, warnings } = examineScript(`const f = async () => 1;`);
    assert.deepEqual([errors, warnings.map(({ column }) => column)], [[], [11]]);
  });

  it("stops a run before it starts, unless the script catches the error", () => {
    const call = `await runs.run("no spaces", {});`;

    assert.throws(() => checkScript({ name: "flow", script: call }), /flow:1:16: The key/);
    assert.deepEqual(checkScript({ name: "flow", script: `try { ${call} } catch {}` }).launches, []);
  });

  it("finds nothing wrong in the packaged workflows", () => {
    const found = globSync(join(repository, "resources/workflows/*.js")).map((file) =>
      examineScript(readFileSync(file, "utf8")),
    );

    assert.equal(found.length, 10);
    assert.deepEqual(
      found.flatMap(({ errors, warnings }) => [...errors, ...warnings]),
      [],
    );
  });
});
