import type { ChildParams } from "../../api/params.ts";
import { LanesError, messageOf } from "../../base/errors.ts";
import type { ChildOptions } from "../../config/agents/profile.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { currentChildren } from "../domain/state.ts";
import type { Run } from "../state/run.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";

/** A child's params over the terms of its agent, or of the child that it continues. */
export async function optionsOf(
  key: string,
  params: ChildParams,
  standing: ChildOptions,
): Promise<ChildOptions> {
  const options = {
    skills: params.skill ?? standing.skills,
    timeoutMs: params.timeoutMs ?? standing.timeoutMs,
    toolBudget: params.toolBudget ?? standing.toolBudget,
    toolTimeoutMs: params.toolTimeoutMs ?? standing.toolTimeoutMs,
    outputSchema: (params.outputSchema ?? standing.outputSchema) || undefined,
    gate: (params.gate ?? standing.gate) || undefined,
    interactive: params.interactive ?? standing.interactive,
  };
  const refuse = (cause: string): LanesError =>
    new LanesError("invalid_params", `Cannot launch "${key}": ${cause}`);

  if (options.outputSchema && options.gate?.output)
    throw refuse("its outputSchema and its gate would both give its structuredOutput. Drop one of the two.");

  const schema = options.outputSchema ?? options.gate?.schema;
  try {
    if (schema) (await import("../../config/json-schema.ts")).compileSchema(schema);
  } catch (error) {
    throw refuse(
      `its ${options.outputSchema ? "outputSchema" : "gate's schema"} is not a JSON Schema: ${messageOf(error)}.`,
    );
  }
  return options;
}

/** `standing` is the agent's own `output`, which all of its children have, so each gets it in a folder of its own. */
export function outputOf(
  run: Run,
  key: string,
  { output, outputMode }: ChildParams,
  standing: { output?: string; outputMode?: ChildParams["outputMode"] },
): ChildPlan["output"] {
  const mode = outputMode ?? standing.outputMode ?? "inline";
  if (output === false || (!output && !standing.output && mode === "inline")) return undefined;

  const [given, folder] =
    typeof output === "string"
      ? [output, "."]
      : standing.output
        ? [standing.output, key]
        : [`${key}.md`, "."];
  return { path: resolveUserPath(given, process.env, run.layout.output(folder)), mode };
}

export type OutputClaim = Pick<ChildPlan, "key" | "output">;

/** Two answers in one file would lose one of them. On macOS, case makes no other file. */
export function checkOutputsDiffer(run: Run, newPlans: OutputClaim[]): void {
  if (!newPlans.some(({ output }) => output)) return;
  const writers = new Map(
    currentChildren(run.state).map(({ plan }) => [plan.output?.path.toLowerCase(), plan.key]),
  );

  for (const { key, output } of newPlans) {
    const other = output && writers.get(output.path.toLowerCase());
    if (other)
      throw new LanesError(
        "invalid_params",
        `Cannot launch "${key}": "${other}" has the same output. Give each its own file.`,
      );
    writers.set(output?.path.toLowerCase(), key);
  }
}
