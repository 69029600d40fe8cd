import { open } from "node:fs/promises";
import { endedMessageId } from "../../api/notifications.ts";
import { questionsOf } from "../../api/questions.ts";
import { hasEnded } from "../../api/runs.ts";
import { lines, nameSome, oneLine } from "../../base/text.ts";
import { describeCheck, runDoctor } from "../../client/doctor.ts";
import { describeFinding } from "../../config/workflows/script.ts";
import { examine } from "../../config/workflows/validation.ts";
import { describeHandoff } from "../../format/runs.ts";
import { drawRun, drawTree } from "../../format/tree.ts";
import { miscall } from "../loose.ts";
import { examples, type ToolCall } from "./call.ts";
import type { Delegation } from "./delegation.ts";
import { workOf } from "./requests.ts";
import { childOf, subjectOf } from "./subjects.ts";
import { bounded, describeQuestion, describeResult } from "./telling.ts";
import type { ToolReply } from "./waiting.ts";

// The actions that change nothing.

const statusRows = 60;
const listedRuns = 20;

export async function validate({ context }: Delegation, call: ToolCall): Promise<string> {
  const work = await workOf(call, context);
  if (work?.type !== "script")
    throw miscall(
      "validate takes a script, or the path of one.",
      examples.script.replace("{", '{ action: "validate",'),
    );

  const { errors, warnings } = examine(work.source.script);
  if (errors.length > 0)
    throw new Error(lines(...errors.slice(0, 20).map((error) => describeFinding(work.source, error))));
  return lines(
    "The script is valid.",
    ...warnings.slice(0, 20).map((warning) => `Warning: ${describeFinding(work.source, warning)}`),
  );
}

export async function list(delegation: Delegation): Promise<string> {
  const { env, context } = delegation;
  const trusted = context.isProjectTrusted() && undefined;
  const { agents, workflows, templates } = await delegation.ask("library.list", {
    env,
    cwd: context.cwd,
    trusted,
  });
  const row = ({
    name,
    description,
    problem,
  }: {
    name: string;
    description: string;
    problem?: string;
  }): string => `- ${oneLine(name, 80)}: ${oneLine(problem ? `Cannot be used. ${problem}` : description)}`;

  const text = lines("Agents:", ...agents.map(row), "\nWorkflows:", ...[...workflows, ...templates].map(row));
  return bounded(text, 'the output of "pi-lanes agents" and "pi-lanes workflows"');
}

export async function status(delegation: Delegation, call: ToolCall): Promise<ToolReply | string> {
  if (!call.id) {
    const runs = await delegation.ownRuns([
      ...new Set([...delegation.registry.open, ...delegation.registry.all.slice(-listedRuns)]),
    ]);
    return runs.map((run) => drawRun(run, {})).join("\n") || "You have started no run.";
  }

  const { run, child } = await subjectOf(delegation, call);
  if (child) {
    const {
      state,
      error,
      pause,
      output = "",
      sessionFile,
    } = run.children.find(({ key }) => key === child.key) ?? {};
    return lines(
      `"${child.key}" is ${state}.`,
      error,
      pause?.message,
      bounded(output, sessionFile),
      `Its session: ${sessionFile}`,
    );
  }

  const tree = drawTree(run, run.nested, {}, statusRows).join("\n");
  if (hasEnded(run.state)) {
    const result = await delegation.watcher.using((client) => describeResult(client, run));
    return { text: `${tree}\n\n${result}`, messages: [endedMessageId(run)] };
  }

  const isOwn = delegation.registry.all.includes(run.id);
  const questions = run.children.flatMap((each) =>
    (isOwn ? questionsOf(each) : []).map((question) => ({ each, question })),
  );
  return {
    text: lines(
      tree,
      ...run.notices,
      ...questions.map(({ each, question }) => `\n${describeQuestion(run, each, question)}`),
      "\nDo not poll: its result will come to you as a message.",
    ),
    messages: questions.map(({ question }) => question.id),
  };
}

export async function diff(delegation: Delegation, call: ToolCall): Promise<string> {
  const { run } = await subjectOf(delegation, { ...call, key: undefined });
  // A handoff also goes by the name of its lane.
  const key = call.key ?? childOf(await subjectOf(delegation, call), call, ({ handoff }) => handoff).key;
  const handoff = await delegation.ask("handoff.patch", { run: run.id, key });
  if (!handoff.patchPath) return lines(describeHandoff(handoff), ...handoff.notes);

  const file = await open(handoff.patchPath);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(64 * 1024)).finally(() => file.close());
  return lines(
    describeHandoff(handoff),
    ...handoff.notes,
    bounded(buffer.toString("utf8", 0, bytesRead), handoff.patchPath),
  );
}

export async function doctor(delegation: Delegation): Promise<string> {
  const checks = await runDoctor(delegation.env, {
    project: delegation.leadContext.project,
    askHost: () => delegation.ask("status", { limit: 1 }),
  });
  return checks.map(describeCheck).join("\n");
}

/** Those of our own runs. */
export async function missions(
  delegation: Delegation,
  { action, id, missionId = id }: ToolCall,
): Promise<string> {
  const ids = new Set((await delegation.ownRuns()).flatMap((run) => run.missionId ?? []));
  const isOne = action === "mission.show";
  const wanted = [...ids].filter((each) => !isOne || each.startsWith(String(missionId))).slice(0, listedRuns);
  if (isOne && wanted.length !== 1)
    throw miscall(
      `Name one of your missions: ${nameSome([...ids]) || "none"}.`,
      'subagent({ action: "mission.show", missionId })',
    );

  const found = await Promise.all(
    wanted.map((each) => delegation.ask("missions.list", { id: each, limit: 1 })),
  );
  const rows = found
    .flat()
    .map(({ state, ...mission }) => JSON.stringify(isOne ? { ...mission, state } : mission));
  return (
    bounded(rows.join("\n"), `the output of "pi-lanes missions ${wanted[0]}"`) ||
    "You have no mission yet. Each run starts one."
  );
}
