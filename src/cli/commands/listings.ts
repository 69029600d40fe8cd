import type { Library } from "../../api/methods.ts";
import type { MissionView } from "../../api/runs.ts";
import { count, joinFacts, plainText } from "../../base/text.ts";
import { describeUsage } from "../../format/runs.ts";
import type { Invocation } from "../invocation.ts";
import { table } from "../table.ts";

function readLibrary(invocation: Invocation, trusted: boolean | undefined): Promise<Library> {
  return invocation.connect().call("library.list", { env: invocation.env, cwd: invocation.cwd, trusted });
}

export async function agents(invocation: Invocation, approve: boolean | undefined): Promise<void> {
  const { agents, problems } = await readLibrary(invocation, approve);

  invocation.print({ agents, problems }, () => [
    ...table(
      agents.map(({ name, source, description, problem }) => [
        name,
        source,
        problem ? `Cannot be launched. ${problem}` : description,
      ]),
    ),
    ...problems.map(({ file, message }) => plainText(`\n${file}: ${message}`)),
  ]);
}

export async function workflows(invocation: Invocation, approve: boolean | undefined): Promise<void> {
  const { workflows, templates } = await readLibrary(invocation, approve);

  invocation.print({ workflows, templates }, () =>
    table([
      ...workflows.map(({ name, isPackaged, description }) => [
        name,
        isPackaged ? "packaged" : "project",
        description,
      ]),
      ...templates.map(({ name, description, problem }) => [name, "template", problem ?? description]),
    ]),
  );
}

export async function missions(invocation: Invocation, id: string | undefined, limit: number): Promise<void> {
  const client = id === undefined ? invocation.connectIfStore() : invocation.connect();
  const found = (await client?.call("missions.list", { id, limit })) ?? [];
  const [only] = id === undefined ? [] : found;
  const row = ({ id, title, status, runs, usage }: MissionView): string[] => [
    id,
    title,
    joinFacts(status, count(runs.length, "run"), ...describeUsage(usage)),
  ];

  invocation.print(only ?? found, () => [
    ...(found.length > 0 ? table(found.map(row)) : ["No missions yet. Each run starts a mission."]),
    ...(only
      ? [`Runs: ${only.runs.join(", ")}`, plainText(`State: ${JSON.stringify(only.state, null, 2)}`)]
      : []),
  ]);
}
