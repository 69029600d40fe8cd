// Two reviewers look for clutter in finished work. With autofix, a worker removes it.
const words = (args.task ?? "").split(" ");
const autofix = args.autofix ?? words.includes("autofix");
const task = words.filter((word) => word !== "autofix").join(" ") || "the uncommitted changes";

const angles = {
  leftovers: "dead code, debugging output, comments that only repeat the code, and guards against what cannot happen.",
  excess: "duplication, needless layers, and unclear names or prose.",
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
    task: `Find what can be cleaned up, without changing behaviour, in this: ${task}\n\nOthers cover other angles. Yours: ${angle}`,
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

const toFix = findings.filter(({ fix }) => fix);
if (!autofix || toFix.length === 0) return { verdict, findings };

const fixer = await runs.run("fix", {
  agent: "worker",
  task: `Make these clean-ups. Leave any that would change behaviour, and say so.\n\n${JSON.stringify(toFix, null, 2)}`,
});
return { verdict, findings, fixed: fixer.output };
