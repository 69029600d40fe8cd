import { join } from "node:path";
import * as z from "zod";
import type { ModelLimits } from "../../api/params.ts";
import { thinkingLevels } from "../../api/thinking.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { permissionRules } from "../agents/permissions.ts";

// The settings of pi-subagents that decide which agents there are, and what they may do.

const overrides = z.record(z.string(), z.looseObject({}));
const modelRule = z
  .object({ enforce: z.boolean(), strict: z.boolean(), allow: z.array(z.string()) })
  .partial();

/** The key `subagents` of a settings file. */
export const subagentSettings = z
  .object({
    agentOverrides: overrides,
    agentOverridesByProvider: z.record(z.string(), overrides),
    agentScanDirs: z.array(z.string()),
    agentExcludeDirs: z.array(z.string()),
    defaultModel: z.string(),
    defaultProvider: z.string(),
    defaultThinking: z.string(),
    defaultExtensions: z.array(z.string()),
    defaultSubagentOnlyExtensions: z.array(z.string()),
    defaultInheritGlobalContext: z.boolean(),
    disableBuiltins: z.boolean(),
    disableThinking: z.boolean(),
    maxThinking: z.enum(thinkingLevels),
    modelScope: modelRule.extend({ agents: z.record(z.string(), modelRule).optional() }),
  })
  .partial();
export type SubagentSettings = z.infer<typeof subagentSettings>;

/** Each agent reads these rules again. They are checked here so that an error names the file that has them. */
const defaultRules = z.record(z.string(), z.string()).superRefine((rules, context) => {
  for (const { path, message } of permissionRules.safeParse(rules).error?.issues ?? [])
    context.addIssue({ code: "custom", path, message });
});

export const subagentConfig = z.object({
  permissions: z
    .strictObject({ rules: defaultRules.optional() }, 'must have its rules under "rules"')
    .optional(),
  toolTimeoutMs: z.int().min(1).optional(),
  globalConcurrencyLimit: z.int().min(1).optional(),
  maxSubagentDepth: z.int().min(0).optional(),
  maxSubagentSpawnsPerRun: z.int().min(1).optional().catch(undefined),
});

export function subagentConfigFile(agentDirectory: string): string {
  return join(agentDirectory, "extensions", "subagent", "config.json");
}

/** A settings file, and the folder that its relative paths start from. */
interface SubagentFile {
  subagents?: SubagentSettings;
  folder: string;
}

export type MergedSubagentSettings = ReturnType<typeof mergeSubagentSettings>;

/** Combines the user's settings with the project's, which win. `provider` selects the overrides by provider. */
export function mergeSubagentSettings(
  config: z.infer<typeof subagentConfig>,
  user: SubagentFile,
  project: SubagentFile[],
  provider: string,
) {
  const files = [user, ...project];
  const subagents: SubagentSettings = Object.assign({}, ...files.map((file) => file.subagents));

  return {
    subagents,
    /** Frontmatter fields that apply unless an agent sets them. */
    agentDefaults: {
      model: subagents.defaultModel,
      defaultProvider: subagents.defaultProvider,
      thinking: subagents.defaultThinking,
      extensions: subagents.defaultExtensions,
      subagentOnlyExtensions: subagents.defaultSubagentOnlyExtensions,
      inheritGlobalContext: subagents.defaultInheritGlobalContext,
      permission: config.permissions?.rules,
      toolTimeoutMs: config.toolTimeoutMs,
    },
    /** Frontmatter fields that replace an agent's own fields, by the agent's name. */
    agentOverrides: files.flatMap(({ subagents: own }) => [
      own?.agentOverrides ?? {},
      own?.agentOverridesByProvider?.[provider] ?? {},
    ]),
    agentFolders: {
      user: foldersIn([user], "agentScanDirs"),
      project: foldersIn(project, "agentScanDirs"),
      excluded: foldersIn(files, "agentExcludeDirs"),
    },
  };
}

function foldersIn(files: SubagentFile[], key: "agentScanDirs" | "agentExcludeDirs"): string[] {
  return files.flatMap(({ subagents, folder }) =>
    (subagents?.[key] ?? []).map((path) => resolveUserPath(path, process.env, folder)),
  );
}

/** Returns an agent's model limits. A rule that is not strict applies only to a model that the launch asks for. */
export function modelLimitsFor(
  { maxThinking, modelScope = {} }: SubagentSettings,
  agent: string,
  { isInherited, isAskedFor }: { isInherited: boolean; isAskedFor: boolean },
): ModelLimits {
  const rules = [modelScope, { ...modelScope, allow: undefined, ...modelScope.agents?.[agent] }];

  const models = rules.flatMap(({ enforce, strict, allow = [] }) => {
    const mayInherit = isInherited && allow.some((pattern) => pattern === "inherit" || pattern === "scoped");
    return enforce && (strict || isAskedFor) && allow.length > 0 && !mayInherit ? [allow] : [];
  });
  return { thinking: maxThinking, models };
}
