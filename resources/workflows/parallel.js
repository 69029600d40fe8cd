// Runs each { agent, task } of args.tasks in parallel, and fails if any of them fails.
if (!Array.isArray(args.tasks) || args.tasks.length === 0) {
  throw new Error('Give args.tasks, such as [{ "agent": "scout", "task": "Map src/" }].');
}

const results = await runs.all(args.tasks.map((child, index) => ({ ...child, key: `task-${index + 1}` })));

const failed = results.filter((result) => !result.ok);
if (failed.length > 0) throw new Error(failed.map(({ key, error }) => `${key} failed: ${error}`).join("\n"));
return results.map(({ key, agent, output }) => ({ key, agent, output }));
