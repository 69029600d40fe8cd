// Finds out what the code and outside sources say about args.task, and then lists what only you can answer.
const { task } = args;
if (!task) throw new Error("Say what you plan to do, in args.task.");

const ask = (what) => `${what}: ${task}\n\nEnd with what you could not find out. Do not ask anyone.`;
const findings = await runs.all([
  { key: "code", agent: "scout", task: ask("Find the files, conventions, constraints and tests that are relevant to this") },
  { key: "evidence", agent: "researcher", task: ask("Find what outside sources say about this, if anything") },
]);
if (findings.every(({ ok }) => !ok)) throw new Error(`Nothing could be found out: ${findings[0].error}`);

const missing = findings.filter(({ ok }) => !ok).map(({ key }) => key);
if (missing.length > 0) runs.fail(`The result is incomplete, because these searches failed: ${missing.join(", ")}.`);

const reports = findings.map(({ key, ok, output, error }) => `## ${key}\n\n${ok ? output : `Missing: ${error}`}`);
const { structuredOutput } = await runs.run("clarify", {
  agent: "oracle",
  task: [
    `Someone plans to do this: ${task}`,
    "Summarize what is known. Then list the questions that only they can answer and that would change the work, the most important first. Do not ask anyone.",
    ...reports,
  ].join("\n\n"),
  outputSchema: {
    type: "object",
    required: ["known", "questions"],
    properties: { known: { type: "string" }, questions: { type: "array", items: { type: "string" }, maxItems: 7 } },
  },
});

const { known, questions } = structuredOutput;
if (questions.length === 0) return `${known}\n\nNothing is left to ask.`;

const list = questions.map((question, index) => `${index + 1}. ${question}`).join("\n");
return `${known}\n\nQuestions for the user to answer before the work starts:\n\n${list}`;
