import * as fc from "fast-check";

// A random workflow is a tree. It gives both a script and the result that this script has when nothing disturbs it.

const steps = ["work", "work", "work", "ask", "fail", "delegate", "loop", "hang", "die"];

const child = fc.record({
  type: fc.constant("child"),
  steps: fc.array(fc.constantFrom(...steps), { maxLength: 3 }),
  gate: fc.constantFrom("none", "none", "none", "passes", "flaky"),
});
const several = (item) => fc.array(item, { minLength: 2, maxLength: 3 });
const group = (item) =>
  fc.oneof(
    { withCrossShrink: true },
    child,
    fc.record({ type: fc.constantFrom("sequence", "parallel"), parts: several(item) }),
    fc.record({ type: fc.constantFrom("all", "lane"), parts: several(child) }),
    // The script runs `second` only if `first` fails.
    fc.record({ type: fc.constant("fallback"), first: child, second: child, isHopeless: fc.boolean() }),
    fc.record({ type: fc.constant("counted"), part: item }),
  );

export const workflows = group(group(child));

/** A task is `<<name|step,step|input>>`. */
export function parseTask(text) {
  const [name, steps, input] = text.split("|");
  return { name, steps: steps.split(",").filter(Boolean), input };
}

export function answerTo({ name, input }) {
  return `${name}(${input})`;
}

/** A child in a worktree makes two files, so that half an apply would show. */
export function filesOf(name) {
  return [`${name}-1.txt`, `${name}-2.txt`];
}

/** Returns the script, its undisturbed result, and the keys of the children that can never succeed. */
export function compile(workflow, { hasWorktrees }) {
  const hopeless = [];
  let count = 0;
  let counters = 0;

  const params = ({ steps, gate }, input) => {
    const name = `c${++count}`;
    const isIsolated = hasWorktrees && count <= 2;
    const fields = [
      `agent: "${steps.includes("delegate") ? "manager" : "worker"}"`,
      `task: "<<${name}|${[...steps, ...(isIsolated ? ["edit"] : [])]}|" + ${input} + ">>"`,
      gate !== "none" && `gate: "check ${name}${gate === "flaky" ? " flaky" : ""}"`,
      steps.includes("hang") && "timeoutMs: 40000",
      isIsolated && 'worktree: true, baseRef: "HEAD"',
    ];
    return { name, fields: fields.filter(Boolean).join(", ") };
  };

  /** `code` is an async function from an input to an output, and `result` does the same without running anything. */
  const build = (node) => {
    switch (node.type) {
      case "child": {
        const { name, fields } = params(node, "input");
        return {
          name,
          code: `async (input) => (await runs.run("${name}", { ${fields} })).output`,
          result: (input) => answerTo({ name, input }),
        };
      }
      case "sequence": {
        const parts = node.parts.map(build);
        return {
          code: `async (input) => { ${parts.map(({ code }) => `input = await (${code})(input);`).join(" ")} return input; }`,
          result: (input) => parts.reduce((value, { result }) => result(value), input),
        };
      }
      case "parallel": {
        const parts = node.parts.map(build);
        return {
          code: `async (input) => (await Promise.all([${parts.map(({ code }) => `(${code})(input)`)}])).join("+")`,
          result: (input) => parts.map(({ result }) => result(input)).join("+"),
        };
      }
      case "all": {
        const parts = node.parts.map((part) => params(part, "input"));
        const items = parts.map(({ name, fields }) => `{ key: "${name}", ${fields} }`);
        return {
          code: `async (input) => (await runs.all([${items}])).map((each) => each.ok ? each.output : "failed").join("+")`,
          result: (input) => parts.map(({ name }) => answerTo({ name, input })).join("+"),
        };
      }
      case "lane": {
        const parts = node.parts.map((part) => params(part, "input"));
        const stages = parts.map(({ name, fields }) => `{ key: "${name}", ${fields} }`);
        return {
          code: `async (input) => (await runs.lanes([{ key: "lane-${parts[0].name}", stages: [${stages}] }]))[0].state`,
          result: () => "complete",
        };
      }
      case "fallback": {
        const first = build(node.isHopeless ? { ...node.first, steps: ["failAlways"] } : node.first);
        const second = build(node.second);
        if (node.isHopeless) hopeless.push(first.name);
        return {
          code: `(input) => (${first.code})(input).catch(() => (${second.code})(input))`,
          result: node.isHopeless ? second.result : first.result,
        };
      }
      case "counted": {
        // A replay or a retry that counted twice would give 2.
        const [name, part] = [`count${++counters}`, build(node.part)];
        const count = `const n = ((await state.get("${name}")) ?? 0) + 1; await state.set("${name}", n);`;
        return {
          code: `async (input) => { const output = await (${part.code})(input); ${count} return output + n; }`,
          result: (input) => `${part.result(input)}1`,
        };
      }
    }
  };

  const { code, result } = build(workflow);
  return { script: `return (${code})("");`, expected: result(""), hopeless };
}
