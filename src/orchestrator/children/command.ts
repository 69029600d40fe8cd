import { hasThinkingSuffix, trustFlag } from "../../checks/models.ts";
import { contactTool, delegationTools, handInTool } from "../../protocol/transcript.ts";
import type { ChildPlan } from "../store/plans.ts";
import type { Child } from "../store/state.ts";

/** pi's command line for a child. It holds no task, prompt or secret: those go through the bridge. */
export function piArguments({ plan, reported }: Child, session: string): string[] {
  const { agent } = plan;
  // What pi once chose is what it keeps, whatever its defaults have become.
  const model = reported.model ?? plan.model;
  const thinking = reported.thinking ?? (model && hasThinkingSuffix(model) ? undefined : agent.thinking);

  return [
    ...["--session", session, trustFlag(plan.trusted)],
    ...(model ? ["--model", model] : []),
    ...(thinking ? ["--thinking", thinking] : []),
    ...toolArguments(plan),
    ...(agent.inheritProjectContext ? [] : ["--no-context-files"]),
    // The bridge picks named skills out of all that pi finds.
    ...(agent.inheritSkills || plan.skills?.length ? [] : ["--no-skills"]),
    ...(plan.skills?.length ? agent.skillPaths.flatMap((path) => ["--skill", path]) : []),
    ...(agent.extensions ? ["--no-extensions"] : []),
    ...[...(agent.extensions ?? []), ...agent.extraExtensions].flatMap((path) => ["--extension", path]),
  ];
}

/** Its agent's list, with those that its terms call for. `undefined` is pi's default tools. */
export function toolsOf({
  agent: { tools, excludeTools },
  outputSchema,
  skills,
}: ChildPlan): string[] | undefined {
  if (!tools) return undefined;

  const needed = [
    outputSchema && handInTool,
    // A skill is a file that the child reads.
    skills?.length && "read",
    tools.length > 0 && contactTool,
    tools.includes(delegationTools.subagent) && delegationTools.replies,
  ].filter((tool) => typeof tool === "string");
  return [...new Set([...tools, ...needed])].filter((tool) => !excludeTools.includes(tool));
}

function toolArguments(plan: ChildPlan): string[] {
  const { excludeTools } = plan.agent;
  const tools = toolsOf(plan);
  if (tools?.length === 0) return ["--no-tools"];

  // An allow list leaves MCP tools in reach unless it names one.
  const hidesMcp = tools && !tools.some((tool) => tool.startsWith("mcp__"));
  const excluded = [...excludeTools, ...(hidesMcp ? ["mcp__*"] : [])];

  return [
    ...(tools ? ["--tools", tools.join(",")] : []),
    ...(excluded.length > 0 ? ["--exclude-tools", excluded.join(",")] : []),
  ];
}
