// Outside evidence and this project's code are searched side by side for args.task, and then weighed.
const { task } = args;
if (!task) throw new Error("Say what to find out, in args.task.");

const findings = await runs.all([
  { key: "evidence", agent: "researcher", task: `Find what primary sources say on this: ${task}` },
  { key: "code", agent: "scout", task: `Find what in this project bears on this: ${task}` },
  { key: "trade-offs", agent: "researcher", task: `Find the options, and what each has cost those who chose it: ${task}` },
]);
if (findings.every(({ ok }) => !ok)) throw new Error(`Nothing could be found out: ${findings[0].error}`);

const missing = findings.filter(({ ok }) => !ok).map(({ key }) => key);
if (missing.length > 0) runs.fail(`The result is incomplete, because these searches failed: ${missing.join(", ")}.`);

const reports = findings.map(({ key, ok, output, error }) => `## ${key}\n\n${ok ? output : `Missing: ${error}`}`);
const answer = await runs.run("answer", {
  agent: "oracle",
  task: [`Answer this from the reports, and say where they disagree or fall short: ${task}`, ...reports].join("\n\n"),
});
return answer.output;
