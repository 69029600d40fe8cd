// Searches external sources and this project's code in parallel for args.task, and then compares the findings.
const { task } = args;
if (!task) throw new Error("Say what to find out, in args.task.");

const findings = await runs.all([
  { key: "evidence", agent: "researcher", task: `Find what primary sources say on this: ${task}` },
  { key: "code", agent: "scout", task: `Find what in this project is relevant to this: ${task}` },
  { key: "trade-offs", agent: "researcher", task: `Find the options, and the drawbacks that their users have reported: ${task}` },
]);
if (findings.every(({ ok }) => !ok)) throw new Error(`Nothing could be found out: ${findings[0].error}`);

const missing = findings.filter(({ ok }) => !ok).map(({ key }) => key);
if (missing.length > 0) runs.fail(`The result is incomplete, because these searches failed: ${missing.join(", ")}.`);

const reports = findings.map(({ key, ok, output, error }) => `## ${key}\n\n${ok ? output : `Missing: ${error}`}`);
const answer = await runs.run("answer", {
  agent: "oracle",
  task: [`Answer this from the reports, and say where they disagree or are incomplete: ${task}`, ...reports].join("\n\n"),
});
return answer.output;
