import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { readTextFile } from "../../checks/text-file.ts";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import { backendChoice, concurrency, describeIssues, maxChildren } from "../../protocol/params.ts";
import type { Project } from "../../protocol/project.ts";
import { locateProject } from "../../protocol/project.ts";

/** A leading slash means the top of the checkout, as in `.gitignore`. */
const copyPattern = z
  .string()
  .transform((pattern) => pattern.trim().replace(/^\/+|\/+$/g, ""))
  .refine(
    (pattern) => !/^\.?$|^~|(^|[/{,])\.\.($|[/},])/.test(pattern),
    "must name something inside the checkout",
  );

const lanesSettings = z.object({
  backend: backendChoice.optional(),
  concurrency: concurrency.optional(),
  maxChildren: maxChildren.optional(),
  retentionDays: z.number().min(0).optional(),
  worktree: z
    .object({
      dir: z.string().min(1).optional(),
      copy: z
        .preprocess((value) => (typeof value === "string" ? [value] : value), z.array(copyPattern))
        .optional(),
      setup: z.string().optional(),
      setupTimeoutMs: z.int().min(1).optional(),
    })
    .optional(),
});

/** The parts of pi's `settings.json` that concern us. */
const settingsFile = z.object({
  lanes: lanesSettings.optional(),
  subagents: z
    .object({
      agentOverrides: z.record(z.string(), z.looseObject({})),
      defaultModel: z.string(),
      defaultThinking: z.string(),
      defaultExtensions: z.array(z.string()),
      defaultInheritGlobalContext: z.boolean(),
    })
    .partial()
    .optional(),
  defaultProjectTrust: z.string().optional(),
});

export interface Settings extends z.infer<typeof lanesSettings> {
  /** Frontmatter fields for the agents that do not have them. */
  agentDefaults: Record<string, unknown>;
  /** Frontmatter fields that replace an agent's own, by its name. The project's come after the user's. */
  agentOverrides: Record<string, Record<string, unknown>>[];
}

/** Whose files count: the user's always, and the project's where it is trusted. */
export interface Scope {
  agentDirectory: string;
  root: string;
  trusted: boolean;
}

export function scopeOf({ root }: Project, { agentDirectory, trusted }: Omit<Scope, "root">): Scope {
  return { agentDirectory, root, trusted };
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
    throw new LanesError("invalid_settings", `${path} is not valid: ${cause}. Mend the file and try again.`);
  }
}

export function readUserSettings(agentDirectory: string): Promise<z.infer<typeof settingsFile>> {
  return readPiFile(join(agentDirectory, "settings.json"), settingsFile);
}

export async function readSettings({ agentDirectory, root, trusted }: Scope): Promise<Settings> {
  const user = await readUserSettings(agentDirectory);
  const project = trusted ? await readPiFile(join(root, ".pi", "settings.json"), settingsFile) : {};
  const subagents = { ...user.subagents, ...project.subagents };

  return {
    ...user.lanes,
    ...project.lanes,
    worktree: { ...user.lanes?.worktree, ...project.lanes?.worktree },
    agentDefaults: {
      model: subagents.defaultModel,
      thinking: subagents.defaultThinking,
      extensions: subagents.defaultExtensions,
      inheritGlobalContext: subagents.defaultInheritGlobalContext,
    },
    agentOverrides: [user, project].map((file) => file.subagents?.agentOverrides ?? {}),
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
