// args.n (3) workers, or one for each of args.models, try args.task in worktrees, and a judge picks the best.
const { task, n = 3, models } = args;
if (!task) throw new Error("Say what to build, in args.task.");

const entrants = models ?? Array.from({ length: n });
if (!Array.isArray(entrants) || entrants.length < 2) throw new Error("Give an args.n of at least 2, or a list of two or more args.models.");

const tries = await runs.all(
  entrants.map((model, index) => ({ key: `try-${index + 1}`, agent: "worker", task, model, worktree: true })),
);
const finished = tries.filter(({ ok, handoff }) => ok && handoff.state === "ready");
if (finished.length === 0) throw new Error(`No try made a change. ${tries.find(({ ok }) => !ok)?.error ?? ""}`);

const judge = await runs.run("judge", {
  agent: "reviewer",
  task: [
    `Each of these patches is a try at one task. Read them all, and pick the one that you would merge.\n\nThe task: ${task}`,
    ...finished.map(({ key, handoff }) => `${key}: ${handoff.patchPath}`),
  ].join("\n\n"),
  outputSchema: {
    type: "object",
    required: ["winner", "reason"],
    properties: { winner: { enum: finished.map(({ key }) => key) }, reason: { type: "string" } },
  },
  worktree: false,
});
return judge.structuredOutput;
