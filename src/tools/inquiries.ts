import { open } from "node:fs/promises";
import { endedMessageId } from "../api/notifications.ts";
import { questionsOf } from "../api/questions.ts";
import { hasEnded } from "../api/runs.ts";
import { lines, nameSome, oneLine } from "../base/text.ts";
import { describeCheck, runDoctor } from "../client/doctor.ts";
import { describeFinding } from "../config/workflows/script.ts";
import { examineScript } from "../config/workflows/validation.ts";
import { describeHandoff } from "../format/runs.ts";
import { drawRun, drawTree } from "../format/tree.ts";
import { usageError } from "./arguments.ts";
import { examples, type ToolCall } from "./call.ts";
import type { Caller, ToolReply } from "./caller.ts";
import { describeQuestion, describeResult, truncated } from "./messages.ts";
import { loadWorkflow } from "./requests.ts";
import { chooseChild, findTarget, ownRuns } from "./targets.ts";

const statusRows = 60;
const listedRuns = 20;

export async function validate(caller: Caller, call: ToolCall): Promise<string> {
  const work = await loadWorkflow(call, caller);
  const example = examples.script.replace("{", '{ action: "validate",');
  if (work?.type !== "script") throw usageError("validate takes a script, or the path of one.", example);

  const { errors, warnings } = examineScript(work.source.script);
  if (errors.length > 0)
    throw new Error(lines(...errors.slice(0, 20).map((error) => describeFinding(work.source, error))));
  return lines(
    "The script is valid.",
    ...warnings.slice(0, 20).map((warning) => `Warning: ${describeFinding(work.source, warning)}`),
  );
}

export async function list(caller: Caller): Promise<string> {
  const { env, cwd, watcher } = caller;
  const trusted = caller.isProjectTrusted() && undefined;
  const { agents, workflows, templates } = await watcher.call("library.list", { env, cwd, trusted });
  const row = (item: { name: string; description: string; problem?: string }): string =>
    `- ${oneLine(item.name, 80)}: ${oneLine(item.problem ? `Cannot be used. ${item.problem}` : item.description)}`;

  const text = lines("Agents:", ...agents.map(row), "\nWorkflows:", ...[...workflows, ...templates].map(row));
  return truncated(text, 'the output of "pi-lanes agents" and "pi-lanes workflows"');
}

export async function status(caller: Caller, call: ToolCall): Promise<ToolReply | string> {
  if (!call.id) {
    const { open, all } = caller.registry;
    const runs = await ownRuns(caller, [...new Set([...open, ...all.slice(-listedRuns)])]);
    return runs.map((run) => drawRun(run, {})).join("\n") || "You have started no run.";
  }

  const { run, child } = await findTarget(caller, call);
  if (child) {
    const { key, state, error, pause, output = "", sessionFile } = child;
    const answer = truncated(output, sessionFile);
    return lines(`"${key}" is ${state}.`, error, pause?.message, answer, `Its session: ${sessionFile}`);
  }

  const tree = drawTree(run, run.nested, {}, statusRows).join("\n");
  if (hasEnded(run.state)) {
    const result = await caller.watcher.using((client) => describeResult(client, run));
    return { text: `${tree}\n\n${result}`, messages: [endedMessageId(run)] };
  }

  const isOwn = caller.registry.all.includes(run.id);
  const questions = run.children.flatMap((each) =>
    (isOwn ? questionsOf(each) : []).map((question) => ({ each, question })),
  );
  return {
    text: lines(
      tree,
      ...run.notices,
      ...questions.map(({ each, question }) => `\n${describeQuestion(run, each, question)}`),
      "\nDo not poll: the result will come to you as a message.",
    ),
    messages: questions.map(({ question }) => question.id),
  };
}

export async function diff(caller: Caller, call: ToolCall): Promise<string> {
  const { run } = await findTarget(caller, { ...call, key: undefined });
  // `key` may also be the name of a lane.
  const key = call.key ?? chooseChild(await findTarget(caller, call), call, ({ handoff }) => handoff).key;
  const handoff = await caller.watcher.call("handoff.patch", { run: run.id, key });
  if (!handoff.patchPath) return lines(describeHandoff(handoff), ...handoff.notes);

  const file = await open(handoff.patchPath);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(64 * 1024)).finally(() => file.close());
  const patch = truncated(buffer.toString("utf8", 0, bytesRead), handoff.patchPath);
  return lines(describeHandoff(handoff), ...handoff.notes, patch);
}

export async function doctor(caller: Caller): Promise<string> {
  const checks = await runDoctor(caller.env, {
    project: caller.leadContext.project,
    askHost: () => caller.watcher.call("status", { limit: 1 }),
  });
  return checks.map(describeCheck).join("\n");
}

/** Lists or shows the missions of the caller's own runs. */
export async function missions(caller: Caller, { action, id, missionId = id }: ToolCall): Promise<string> {
  const ids = new Set((await ownRuns(caller)).flatMap((run) => run.missionId ?? []));
  const isOne = action === "mission.show";
  const wanted = [...ids].filter((each) => !isOne || each.startsWith(String(missionId))).slice(0, listedRuns);
  const example = 'subagent({ action: "mission.show", missionId })';
  if (isOne && wanted.length !== 1)
    throw usageError(`Name one of your missions: ${nameSome([...ids]) || "none"}.`, example);

  const found = await Promise.all(
    wanted.map((each) => caller.watcher.call("missions.list", { id: each, limit: 1 })),
  );
  const rows = found
    .flat()
    .map(({ state, ...mission }) => JSON.stringify(isOne ? { ...mission, state } : mission));
  return (
    truncated(rows.join("\n"), `the output of "pi-lanes missions ${wanted[0]}"`) ||
    "You have no mission yet. Each run starts one."
  );
}
