// Runs a lane for each task in args.tasks: a worker builds it in a worktree, and a reviewer checks the result.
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
      { key: "review", agent: "reviewer", task: `Review the changes in this folder. They were made for this task: ${task}`, outputSchema: review, needsChanges: true },
    ],
  })),
);

const reports = [];
for (const { key, state, stages: [build, check] } of board) {
  const { findings = [] } = check.ok ? (await runs.status(`${key}.review`)).structuredOutput : {};
  const lines = findings.map((finding) => `- ${finding}`);

  if (state === "complete") reports.push([`${key}: built, and passed its review`, ...lines].join("\n"));
  else if (!build.ok) reports.push(`${key}: blocked at build\n${build.error}`);
  else if (check.state === "skipped") reports.push(`${key}: No changes. The worker said:\n${(await runs.status(`${key}.build`)).answer}`);
  else reports.push([`${key}: blocked at review`, ...(check.ok ? lines : [check.error])].join("\n"));
}

const missed = board.filter(({ state }) => state !== "complete").map(({ key }) => key);
if (missed.length > 0) runs.fail(`These tasks were not built and approved: ${missed.join(", ")}.`);
return reports.join("\n");
