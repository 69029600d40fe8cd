// A scout, two workers side by side in worktrees, and a reviewer of their patches.
const scout = await runs.run("scout", {
  agent: "scout",
  label: "Map the code",
  task: "Map this project: its modules, conventions and tests.",
});

const notes = `\n\nA scout's notes:\n${scout.output}`;
const workers = await runs.all([
  {
    key: "discounts",
    agent: "worker",
    label: "Add discounts",
    task: `Let total() take a percentage discount, with a test.${notes}`,
    worktree: true,
  },
  {
    key: "money",
    agent: "worker",
    label: "Format money",
    task: `Show the receipt's total in dollars and cents, with a test.${notes}`,
    worktree: true,
  },
]);

const failed = workers.find((worker) => !worker.ok);
if (failed) throw new Error(`${failed.key}: ${failed.error}`);

const patches = workers.flatMap((worker) => worker.artifactPaths.filter((path) => path.endsWith(".patch")));
const review = await runs.run("review", {
  agent: "reviewer",
  label: "Review both",
  task: `Review these patches, and say whether they can be applied together:\n${patches.join("\n")}`,
});

return review.output;
