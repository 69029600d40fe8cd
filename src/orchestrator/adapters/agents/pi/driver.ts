import { existsSync } from "node:fs";
import { join } from "node:path";
import { bridgeVariable } from "../../../../api/bridge.ts";
import { hasThinkingSuffix } from "../../../../api/thinking.ts";
import { askAboutModels, listModels, trustFlag } from "../../../../pi-support/models.ts";
import { checkNodeUnder, findPi } from "../../../../pi-support/program.ts";
import { type Runtime, runtimeFile } from "../../../../platform/runtime.ts";
import { modelOf, toolsOf } from "../../../domain/child-abilities.ts";
import type { Child } from "../../../domain/state.ts";
import type { AgentDriver } from "../../../ports/agent-driver.ts";
import type { ChildPlan } from "../../../storage/schemas/plans.ts";
import { copyConversation, moveConversation, readResponses } from "./conversations.ts";
import { readEnding } from "./ending.ts";
import { readTranscript } from "./transcript.ts";

export function piDriver(runtime: Runtime): AgentDriver {
  return {
    findProgram: findPi,
    checkProgram: checkNodeUnder,
    listModels,
    askAboutModels: (setting, models) => askAboutModels(setting, runtime, models),

    childCommand: (child, { program, sessionFile, setup }) => ({
      file: program,
      extension: runtimeFile(runtime, "child-entry.ts"),
      args: piArguments(child, sessionFile),
      // Without the second variable, an installed pi-subagents would let the child delegate outside our limits.
      env: { [bridgeVariable]: JSON.stringify(setup), PI_SUBAGENT_CHILD: "1" },
    }),
    leadCommand: ({ program, session, isTrusted, model }) => ({
      file: program,
      extension: runtimeFile(runtime, "lead-entry.mjs"),
      args: ["--session-id", session, trustFlag(isTrusted), ...(model ? ["--model", model] : [])],
      env: {},
    }),
    fatalStartError: (child, stderr) =>
      /Unknown provider "|Model ".*" not found\./.test(stderr) ? unknownModel(child) : undefined,
    isSavingLogin: (agentDirectory) => existsSync(join(agentDirectory, "auth.json.lock")),

    readEnding,
    readResponses,
    readTranscript,
    copyConversation,
    moveConversation,
  };
}

function unknownModel(child: Child): string {
  const { name, extensions } = child.plan.agent;
  const advice = extensions
    ? `If an extension provides it, add that extension to the "extensions" of the agent ${name}.`
    : child.backend === "headless" && modelOf(child).provider === "llama.cpp"
      ? "A headless child cannot use llama.cpp, so use another backend."
      : '"pi --list-models" lists the models that pi knows.';
  return `pi does not know the model ${modelOf(child).pattern}, and no other model is used in its place. ${advice}`;
}

/** Returns pi's arguments for a child. They hold no task, prompt or secret, because the bridge delivers those. */
function piArguments(child: Child, session: string): string[] {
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
