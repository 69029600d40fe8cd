import type { ChildParams } from "../../api/params.ts";
import { messageOf } from "../../base/errors.ts";
import type { ChildOptions } from "../../config/agents/profile.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { currentChildren } from "../domain/state.ts";
import type { Run } from "../state/run.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import { cannotLaunch } from "./params.ts";

/** Returns a child's options. Its params override those of its agent, or of the child that it continues. */
export async function resolveOptions(
  key: string,
  params: ChildParams,
  inherited: ChildOptions,
): Promise<ChildOptions> {
  const options = {
    skills: params.skill ?? inherited.skills,
    timeoutMs: params.timeoutMs ?? inherited.timeoutMs,
    toolBudget: params.toolBudget ?? inherited.toolBudget,
    toolTimeoutMs: params.toolTimeoutMs ?? inherited.toolTimeoutMs,
    outputSchema: (params.outputSchema ?? inherited.outputSchema) || undefined,
    gate: (params.gate ?? inherited.gate) || undefined,
    interactive: params.interactive ?? inherited.interactive,
  };
  if (options.outputSchema && options.gate?.output)
    throw cannotLaunch(
      key,
      "its outputSchema and its gate would both give its structuredOutput. Remove one.",
    );

  const schema = options.outputSchema ?? options.gate?.schema;
  try {
    if (schema) (await import("../../config/json-schema.ts")).compileSchema(schema);
  } catch (error) {
    const subject = options.outputSchema ? "outputSchema" : "gate's schema";
    throw cannotLaunch(key, `its ${subject} is not a JSON Schema: ${messageOf(error)}.`, error);
  }
  return options;
}

/** Returns where a child's answer is saved. All children of an agent inherit its `output`, so each gets its own folder. */
export function outputOf(
  run: Run,
  key: string,
  { output, outputMode }: ChildParams,
  inherited: { output?: string; outputMode?: ChildParams["outputMode"] },
): ChildPlan["output"] {
  const mode = outputMode ?? inherited.outputMode ?? "inline";
  if (output === false || (!output && !inherited.output && mode === "inline")) return undefined;

  const isInherited = typeof output !== "string" && Boolean(inherited.output);
  const given = typeof output === "string" ? output : inherited.output || `${key}.md`;
  return { path: resolveUserPath(given, process.env, run.layout.output(isInherited ? key : ".")), mode };
}

export type OutputClaim = Pick<ChildPlan, "key" | "output">;

/** Throws if two children would write one file. Case is ignored, because macOS ignores it. */
export function checkOutputsDiffer(run: Run, newPlans: OutputClaim[]): void {
  if (!newPlans.some(({ output }) => output)) return;
  const writers = new Map(
    currentChildren(run.state).map(({ plan }) => [plan.output?.path.toLowerCase(), plan.key]),
  );

  for (const { key, output } of newPlans) {
    const other = output && writers.get(output.path.toLowerCase());
    if (other) throw cannotLaunch(key, `"${other}" has the same output. Give each its own file.`);
    writers.set(output?.path.toLowerCase(), key);
  }
}
