import { existsSync } from "node:fs";
import { join } from "node:path";
import { bridgeVariable } from "../../../../api/bridge.ts";
import { askAboutModels, listModels, trustFlag } from "../../../../pi-support/models.ts";
import { checkNodeUnder, findPi } from "../../../../pi-support/program.ts";
import { type Runtime, runtimeFile } from "../../../../platform/runtime.ts";
import { modelOf } from "../../../domain/child-abilities.ts";
import type { Child } from "../../../domain/state.ts";
import type { AgentDriver } from "../../../ports/agent-driver.ts";
import { piArguments } from "./arguments.ts";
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
