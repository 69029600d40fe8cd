import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import {
  backendChoice,
  baseRef,
  concurrency,
  maxChildren,
  type ParentContext,
  spendingLimits,
} from "../api/params.ts";
import { withoutThinkingSuffix } from "../api/thinking.ts";
import { describeIssues, LanesError, messageOf } from "../base/errors.ts";
import { limits } from "../base/limits.ts";
import { suggest } from "../base/suggestions.ts";
import { locateProject, type Project } from "../platform/project.ts";
import { readTextFile } from "../platform/text-file.ts";
import { matchesModel } from "./models.ts";
import type { MergedSubagentSettings } from "./pi-subagents/settings.ts";
import {
  mergeSubagentSettings,
  subagentConfig,
  subagentConfigFile,
  subagentSettings,
} from "./pi-subagents/settings.ts";

/** A leading slash means the top of the checkout, as in `.gitignore`. */
const copyPattern = z
  .string()
  .transform((pattern) => pattern.trim().replace(/^\/+|\/+$/g, ""))
  .refine(
    (pattern) => !/^\.?$|^~|(^|[/{,])\.\.($|[/},])/.test(pattern),
    "must name something inside the checkout",
  );

/** Refuses unknown keys. Only we use `lanes`, so such a key is a typo, and ignoring it could drop a limit. */
function ownObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `has no setting "${issue.keys[0]}". ${suggest(issue.keys[0] ?? "", Object.keys(shape))}`
        : undefined,
  });
}

const lanesSettings = ownObject({
  backend: backendChoice.optional(),
  concurrency: concurrency.optional(),
  maxChildren: maxChildren.optional(),
  maxSubagentDepth: z.int().min(0).optional(),
  ...spendingLimits.shape,
  noProgressLimit: z
    .int()
    .min(0)
    .refine((limit) => limit !== 1, "must be 0, or 2 or more")
    .optional(),
  providerWaitMs: z.int().min(0).optional(),
  attentionAfterMs: z.int().min(1).optional(),
  spares: z.int().min(0).max(limits.spares).optional(),
  retentionDays: z.number().min(0).optional(),
  worktree: ownObject({
    dir: z.string().min(1).optional(),
    baseRef: baseRef.optional(),
    copy: z
      .preprocess((value) => (typeof value === "string" ? [value] : value), z.array(copyPattern))
      .optional(),
    setup: z.string().optional(),
    setupTimeoutMs: z.int().min(1).optional(),
  }).optional(),
});

const settingsFile = z
  .object({
    lanes: lanesSettings,
    subagents: subagentSettings,
    defaultProvider: z.string(),
    defaultModel: z.string().catch(""),
    enabledModels: z.array(z.string()).catch([]),
    defaultProjectTrust: z.string(),
  })
  .partial();
type SettingsFile = z.infer<typeof settingsFile> & { folder: string };

export interface Settings extends z.infer<typeof lanesSettings>, MergedSubagentSettings {
  /** The model that pi's settings name, as `provider/id` with any thinking suffix. Without it, pi chooses a model. */
  defaultModel?: string;
}

/** Decides which files are read: always the user's, and the project's if it is trusted. */
export interface Scope {
  agentDirectory: string;
  root: string;
  /** A folder with pi files of its own, such as a package of a monorepo, in which the run was started. */
  nested?: string;
  trusted: boolean;
  /** The lead's context. The provider of its model replaces pi's default provider. */
  parentContext?: ParentContext;
}

export function scopeOf(
  { root }: Project,
  { agentDirectory, nested, trusted, parentContext }: Omit<Scope, "root">,
): Scope {
  return { agentDirectory, root, nested, trusted, parentContext };
}

/** Returns the project's folders. The files of a later folder override those of an earlier folder. */
export function projectFolders({ root, nested }: Scope): string[] {
  return nested ? [root, nested] : [root];
}

/** Reads one of pi's JSON files. A missing or blank file counts as an empty object. */
export async function readPiFile<Schema extends z.ZodType>(
  path: string,
  schema: Schema,
): Promise<z.infer<Schema>> {
  const text = existsSync(path) ? await readTextFile(path) : "";

  try {
    return schema.parse(JSON.parse(text.trim() || "{}"));
  } catch (error) {
    const cause = error instanceof z.ZodError ? describeIssues(error) : messageOf(error);
    const message = `${path} is not valid: ${cause}. Fix the file and try again.`;
    throw new LanesError("invalid_settings", message, error);
  }
}

export async function readSettingsIn(folder: string): Promise<SettingsFile> {
  return { ...(await readPiFile(join(folder, "settings.json"), settingsFile)), folder };
}

/** Returns pi's default model. If `enabledModels` is set, pi uses its default only if that list includes it. */
function defaultModelIn(settings: SettingsFile): string | undefined {
  const { defaultProvider, defaultModel, enabledModels = [] } = settings;
  if (!defaultProvider || !defaultModel) return undefined;
  const model = `${defaultProvider}/${defaultModel}`;
  if (enabledModels.length === 0) return model;

  const enabling = enabledModels.find((pattern) =>
    [model, defaultModel].some((name) => matchesModel(withoutThinkingSuffix(pattern), name)),
  );
  return enabling && model + enabling.slice(withoutThinkingSuffix(enabling).length);
}

export async function readSettings(scope: Scope): Promise<Settings> {
  const { agentDirectory, trusted } = scope;
  const config = await readPiFile(subagentConfigFile(agentDirectory), subagentConfig);
  const user = await readSettingsIn(agentDirectory);
  const project = await Promise.all(
    (trusted ? projectFolders(scope) : []).map((folder) => readSettingsIn(join(folder, ".pi"))),
  );

  const files = [user, ...project];
  const provider =
    scope.parentContext?.model?.split("/")[0] ??
    files.findLast((file) => file.defaultProvider)?.defaultProvider ??
    "";
  // Worktrees and the store belong to the whole repository, so a nested folder cannot set `lanes`.
  const [{ lanes } = {}] = project;

  return {
    concurrency: config.globalConcurrencyLimit,
    maxSubagentDepth: config.maxSubagentDepth,
    maxChildren:
      config.maxSubagentSpawnsPerRun && Math.min(config.maxSubagentSpawnsPerRun, limits.maxChildren),
    ...user.lanes,
    ...lanes,
    worktree: { ...user.lanes?.worktree, ...lanes?.worktree },
    defaultModel: defaultModelIn(Object.assign({}, ...files)),
    ...mergeSubagentSettings(config, user, project, provider),
  };
}

/** Reads the worktree settings for `source`. The project's settings apply only to the project's own repository. */
export async function readWorktreeSettings(
  scope: Scope,
  source: string,
): Promise<NonNullable<Settings["worktree"]>> {
  const { root } = locateProject(source, process.env);
  return (await readSettings({ ...scope, trusted: scope.trusted && root === scope.root })).worktree ?? {};
}
