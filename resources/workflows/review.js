// One reviewer looks at what args.task describes.
if (!args.task) throw new Error("Say what to review, in args.task.");

return (await runs.run("review", { agent: "reviewer", task: args.task })).output;
