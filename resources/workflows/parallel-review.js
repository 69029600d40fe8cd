// Three reviewers each check one angle. With autofix, a worker fixes the P0 and P1 findings.
const words = (args.task ?? "").split(" ");
const autofix = args.autofix ?? words.includes("autofix");
const task = words.filter((word) => word !== "autofix").join(" ") || "the uncommitted changes";

const angles = {
  correctness: "wrong results, regressions, edge cases, and unsafe handling of input.",
  tests: "behaviour that no test covers, and tests that cannot fail.",
  simplicity: "whatever could be shorter, clearer or left out.",
};

const review = {
  type: "object",
  required: ["verdict", "findings"],
  properties: {
    verdict: { enum: ["ok", "blocked"], description: "blocked if any finding is P0 or P1" },
    findings: {
      type: "array",
      items: {
        type: "object",
        required: ["priority", "where", "problem"],
        properties: { priority: { enum: ["P0", "P1", "P2"] }, where: { type: "string" }, problem: { type: "string" }, fix: { type: "string" } },
      },
    },
  },
};

const results = await runs.all(
  Object.entries(angles).map(([key, angle]) => ({
    key,
    agent: "reviewer",
    task: `Review this: ${task}\n\nOthers cover other angles. Yours: ${angle}`,
    outputSchema: review,
  })),
);

// A review that failed must not look like a review that found nothing.
const failed = results.find((result) => !result.ok);
if (failed) throw new Error(`The ${failed.key} review failed: ${failed.error}`);

const verdict = results.some((result) => result.structuredOutput.verdict === "blocked") ? "blocked" : "ok";
const findings = results
  .flatMap(({ key, structuredOutput }) => structuredOutput.findings.map((finding) => ({ ...finding, angle: key })))
  .sort((a, b) => a.priority.localeCompare(b.priority));

const toFix = findings.filter(({ priority }) => priority !== "P2");
if (!autofix || toFix.length === 0) return { verdict, findings };

const fixer = await runs.run("fix", {
  agent: "worker",
  task: `Check each of these findings, and fix those that are valid. Say which you left, and why.\n\n${JSON.stringify(toFix, null, 2)}`,
});
return { verdict, findings, fixed: fixer.output };
