/** The inputs that pi-subagents once accepted in place of a script, each with the script to write instead. */
const scripts = {
  chain:
    'const scan = await runs.run("scan", { agent: "scout", task: "…" });\nreturn runs.run("fix", { agent: "worker", task: "Fix: " + scan.output });',
  tasks:
    'return runs.all([\n  { key: "api", agent: "reviewer", task: "…" },\n  { key: "ui", agent: "reviewer", task: "…" },\n]);',
};

export function legacyAdvice(input: string): string | undefined {
  const script =
    input === "chain" ? scripts.chain : input === "tasks" || input === "parallel" ? scripts.tasks : undefined;
  return script && `"${input}" is no longer an input. Write a script instead:\n\n${script}`;
}
