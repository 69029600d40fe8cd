import { hasThinkingSuffix } from "../../../../api/thinking.ts";
import { trustFlag } from "../../../../pi-support/models.ts";
import { modelOf, toolsOf } from "../../../domain/child-abilities.ts";
import type { Child } from "../../../domain/state.ts";
import type { ChildPlan } from "../../../storage/schemas/plans.ts";

/** Returns pi's arguments for a child. They hold no task, prompt or secret, because the bridge delivers those. */
export function piArguments(child: Child, session: string): string[] {
  const { plan, reported } = child;
  const { agent } = plan;
  const { pattern: model, provider } = modelOf(child);
  const thinking = reported.thinking ?? (model && hasThinkingSuffix(model) ? undefined : agent.thinking);

  return [
    ...["--session", session, trustFlag(plan.trusted)],
    // Without `--provider`, pi would take a model of that name from any provider that it has credentials for.
    ...(provider ? ["--provider", provider] : []),
    ...(model ? ["--model", provider ? model.slice(provider.length + 1) : model] : []),
    ...(thinking ? ["--thinking", thinking] : []),
    ...toolArguments(plan),
    ...(agent.inheritProjectContext ? [] : ["--no-context-files"]),
    // The bridge selects the named skills from all the skills that pi finds.
    ...(agent.inheritSkills || plan.skills?.length ? [] : ["--no-skills"]),
    ...(plan.skills?.length ? agent.skillPaths.flatMap((path) => ["--skill", path]) : []),
    ...(agent.extensions ? ["--no-extensions"] : []),
    ...[...(agent.extensions ?? []), ...agent.extraExtensions].flatMap((path) => ["--extension", path]),
  ];
}

function toolArguments(plan: ChildPlan): string[] {
  const { excludeTools } = plan.agent;
  const tools = toolsOf(plan);
  if (tools?.length === 0) return ["--no-tools"];

  // pi keeps all MCP tools available unless the allow list names at least one of them.
  const hidesMcp = tools && !tools.some((tool) => tool.startsWith("mcp__"));
  const excluded = [...excludeTools, ...(hidesMcp ? ["mcp__*"] : [])];

  return [
    ...(tools ? ["--tools", tools.join(",")] : []),
    ...(excluded.length > 0 ? ["--exclude-tools", excluded.join(",")] : []),
  ];
}
