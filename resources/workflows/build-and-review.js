// A lane for each text in args.tasks: a worker builds it in a worktree, and a reviewer reads that.
const tasks = args.tasks ?? (args.task && [args.task]);
if (!Array.isArray(tasks) || tasks.length === 0) {
  throw new Error('Give args.tasks, such as ["Add refunds", "Add invoices"].');
}

const review = {
  type: "object",
  required: ["verdict", "findings"],
  properties: {
    verdict: { enum: ["ok", "blocked"], description: "blocked if any finding is P0 or P1" },
    findings: { type: "array", items: { type: "string" } },
  },
};

const keyOf = (task, index) => [index + 1, ...(task.toLowerCase().match(/[a-z0-9]+/g) ?? []).slice(0, 4)].join("-").slice(0, 40);

const board = await runs.lanes(
  tasks.map((task, index) => ({
    key: keyOf(task, index),
    stages: [
      { key: "build", agent: "worker", task, worktree: true },
      { key: "review", agent: "reviewer", task: `Review the changes in this folder. They were to: ${task}`, outputSchema: review },
    ],
  })),
);

const reports = [];
for (const { key, state, failedStage } of board) {
  const { findings = [] } = failedStage === "build" ? {} : ((await runs.status(`${key}.review`)).structuredOutput ?? {});
  const outcome = state === "complete" ? "built, and passed its review" : `blocked at ${failedStage}`;
  reports.push([`${key}: ${outcome}`, ...findings.map((finding) => `- ${finding}`)].join("\n"));
}
return reports.join("\n");
