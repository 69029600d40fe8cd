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
import { resolveUserPath } from "../platform/environment.ts";
import { locateProject, type Project } from "../platform/project.ts";
import { readTextFile } from "../platform/text-file.ts";
import { matchesModel } from "./models.ts";
import {
  agentDefaults,
  type SubagentSettings,
  subagentConfig,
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

/** The key is ours alone, so a name that we do not know is a slip, and a limit that it meant would be lost. */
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

/** The parts of a `settings.json` of pi's that concern us. */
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

export interface Settings extends z.infer<typeof lanesSettings> {
  /** The model that pi's settings name, as `provider/id` with any thinking suffix. Without one, only pi knows. */
  defaultModel?: string;
  subagents: SubagentSettings;
  agentDefaults: object;
  /** Frontmatter fields that replace an agent's own, by its name. The project's come after the user's. */
  agentOverrides: Record<string, Record<string, unknown>>[];
  /** More folders of agents, and folders to pass over. */
  agentFolders: { user: string[]; project: string[]; excluded: string[] };
}

/** Whose files count: the user's always, and the project's where it is trusted. */
export interface Scope {
  agentDirectory: string;
  root: string;
  /** A folder with pi files of its own, such as a package of a monorepo, in which the run was started. */
  nested?: string;
  trusted: boolean;
  /** Of the lead, whose provider then stands in for pi's default. */
  parentContext?: ParentContext;
}

export function scopeOf(
  { root }: Project,
  { agentDirectory, nested, trusted, parentContext }: Omit<Scope, "root">,
): Scope {
  return { agentDirectory, root, nested, trusted, parentContext };
}

/** What the later holds wins. */
export function projectFolders({ root, nested }: Scope): string[] {
  return nested ? [root, nested] : [root];
}

/** Reads one of pi's JSON files. One that is missing or blank is empty. */
export async function readPiFile<Schema extends z.ZodType>(
  path: string,
  schema: Schema,
): Promise<z.infer<Schema>> {
  const text = existsSync(path) ? await readTextFile(path) : "";

  try {
    return schema.parse(JSON.parse(text.trim() || "{}"));
  } catch (error) {
    const cause = error instanceof z.ZodError ? describeIssues(error) : messageOf(error);
    throw new LanesError("invalid_settings", `${path} is not valid: ${cause}. Fix the file and try again.`);
  }
}

export async function readSettingsIn(folder: string): Promise<SettingsFile> {
  return { ...(await readPiFile(join(folder, "settings.json"), settingsFile)), folder };
}

/** Each is given from the folder of its own file. */
function foldersIn(files: SettingsFile[], key: "agentScanDirs" | "agentExcludeDirs"): string[] {
  return files.flatMap(({ subagents, folder }) =>
    (subagents?.[key] ?? []).map((path) => resolveUserPath(path, process.env, folder)),
  );
}

/** Where there are `enabledModels`, pi takes its default only if that is among them. */
function defaultModelIn({
  defaultProvider,
  defaultModel,
  enabledModels = [],
}: SettingsFile): string | undefined {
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
  const config = await readPiFile(
    join(agentDirectory, "extensions", "subagent", "config.json"),
    subagentConfig,
  );
  const user = await readSettingsIn(agentDirectory);
  const project = await Promise.all(
    (trusted ? projectFolders(scope) : []).map((folder) => readSettingsIn(join(folder, ".pi"))),
  );

  const files = [user, ...project];
  const subagents: SubagentSettings = Object.assign({}, ...files.map((file) => file.subagents));
  const provider =
    scope.parentContext?.model?.split("/")[0] ??
    files.findLast((file) => file.defaultProvider)?.defaultProvider ??
    "";
  // Worktrees and the store are the whole repository's.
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
    subagents,
    agentDefaults: agentDefaults(subagents, config),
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

/** The project's copy and set-up are for its own repository, and not for another that a child works in. */
export async function readWorktreeSettings(
  scope: Scope,
  source: string,
): Promise<NonNullable<Settings["worktree"]>> {
  const { root } = locateProject(source, process.env);
  return (await readSettings({ ...scope, trusted: scope.trusted && root === scope.root })).worktree ?? {};
}
