// A worker does args.task, then reviews and fixes alternate until a review passes, for at most args.rounds (3).
const { task, rounds = 3 } = args;
if (!task) throw new Error("Say what to build, in args.task.");
if (!Number.isInteger(rounds) || rounds < 1) throw new Error("args.rounds must be a whole number of at least 1.");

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

let worker = await runs.run("work", { agent: "worker", task });

if (worker.handoff?.state === "empty") {
  runs.fail("No changes: the worker changed nothing, so there was nothing to review.");
  return { verdict: "blocked", rounds: 0, findings: [], summary: worker.output };
}

for (let round = 1; ; round++) {
  // With --worktree, the work is in the worker's patch and not in the reviewer's folder.
  const patch = worker.handoff?.patchPath;
  const { structuredOutput } = await runs.run(`review-${round}`, {
    agent: "reviewer",
    task: `Review ${patch ? `the patch ${patch}` : "the uncommitted changes"}, made for this task:\n\n${task}`,
    outputSchema: review,
    worktree: false,
  });

  const { verdict, findings } = structuredOutput;
  if (verdict !== "ok" && round === rounds) runs.fail(`Review ${round} of ${rounds} still blocks the work.`);
  if (verdict === "ok" || round === rounds) return { verdict, rounds: round, findings, summary: worker.output };

  worker = await runs.run(`fix-${round}`, {
    resume: worker.runId,
    task: `Fix the P0 and P1 findings of this review, or say why a finding is not valid.\n\n${JSON.stringify(findings, null, 2)}`,
  });
}
