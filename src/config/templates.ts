import { readdir } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import type { Library } from "../api/methods.ts";
import { nameList, scriptArgs, type TemplateCall, type WorkflowSource } from "../api/params.ts";
import { describeIssues, ifMissing, LanesError, messageOf } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import { limits } from "../base/limits.ts";
import { suggest } from "../base/suggestions.ts";
import { oneLine } from "../base/text.ts";
import { readTextFile } from "../platform/text-file.ts";
import { intendedName, isMarkdown, nameOfFile } from "./agents/file-names.ts";
import { flagField, parseFrontmatter, textField, withLine } from "./agents/frontmatter.ts";
import { legacyAdvice } from "./pi-subagents/removed-features.ts";
import { projectFolders, type Scope } from "./settings.ts";
import type { LiteralLaunch } from "./workflows/script.ts";

/** Every template runs as this script. Its text and its arguments are only ever in `args`. */
const templateScript = `let previous = "";
for (const { key, parts, params } of args.steps) {
  previous = (await runs.run(key, { ...params, task: parts.join(previous) })).output;
}
return previous;`;

const templateFields = z.looseObject({
  description: textField,
  "argument-hint": textField,
  subagent: textField,
  /** This is OpenCode's name for `subagent`. */
  agent: textField,
  model: textField,
  skill: nameList.optional(),
  cwd: textField,
  fresh: flagField,
  fork: flagField,
  inheritContext: flagField,
  chain: z.union([z.string().transform((text) => text.split("->")), z.array(z.string())]).nullish(),
});

/** The workflow or template that a name resolves to. */
export interface NamedWork {
  source: WorkflowSource;
  args: Record<string, Json>;
  /** The launches, if they cannot be read from the script itself. */
  launches?: LiteralLaunch[];
  template?: { path: string; call: TemplateCall };
  notices?: string[];
}

interface Step {
  key: string;
  parts: string[];
  params: LiteralLaunch & Record<string, unknown>;
}

interface Template extends z.infer<typeof templateFields> {
  name: string;
  body: string;
}

/** Some editors add ".txt" to the name of a file when they save it. */
const misnamed = /\.(md|markdown)\.txt$/i;

/** Returns the paths of the templates by name. A trusted project's templates replace the user's. */
export async function findTemplates(scope: Scope): Promise<Map<string, string>> {
  const { agentDirectory, trusted } = scope;
  const found = new Map<string, string>();

  const inProject = (trusted ? projectFolders(scope) : []).map((each) => join(each, ".pi", "prompts"));

  for (const folder of [join(agentDirectory, "prompts"), ...inProject]) {
    const files = ((await readdir(folder).catch(ifMissing)) ?? []).sort();
    const earlier = [...found.keys()];
    const own = files.filter(isMarkdown);

    // A misnamed file keeps the name that it was meant to have, so that no other template runs in its place.
    for (const file of files.filter((name) => misnamed.test(name)))
      found.set(nameOfFile(file.replace(/\.txt$/i, "")), join(folder, file));
    for (const file of own) {
      for (const name of earlier.filter((each) => intendedName(each) === intendedName(file)))
        found.set(name, join(folder, file));
    }
    for (const file of own) found.set(nameOfFile(file), join(folder, file));
  }
  return found;
}

async function readTemplate(path: string): Promise<Template> {
  const refuse = (cause?: string): LanesError => new LanesError("bad_input", `Cannot run ${path}: ${cause}`);
  if (path.endsWith(".chain.md")) throw refuse(legacyAdvice("chain"));
  if (misnamed.test(path)) throw refuse('its name ends in ".txt". Rename it to end in ".md".');
  const text = await readTextFile(path);

  try {
    const { fields = {}, body = text.trim() } =
      parseFrontmatter(text, Object.keys(templateFields.shape)) ?? {};
    const template = { ...templateFields.parse(fields), name: nameOfFile(path), body };
    if (!template.subagent) rejectUnreadSubagent(text);
    return template;
  } catch (error) {
    const cause = error instanceof z.ZodError ? withLine(describeIssues(error), text) : messageOf(error);
    throw new LanesError("bad_input", `The prompt template ${path} needs fixing: ${cause}.`, error);
  }
}

/** Throws if `subagent` is outside the frontmatter. Ignoring that line would run `delegate`, which can write. */
function rejectUnreadSubagent(text: string): void {
  const namesSubagent = /^\W*subagent["'*\s]*[:=]\W*(?!(false|null)\b)\w[\w.-]*[^\w#]*(#.*)?$/i;
  const index = text.split("\n").findIndex((line) => !/^\s*#/.test(line) && namesSubagent.test(line));
  if (index >= 0)
    throw new Error(
      `line ${index + 1}: "subagent" is not a field of the frontmatter here. Put it at the top of the file, between two "---" lines`,
    );
}

/** Returns the agent that a template names, if any. `subagent: true` names no agent. */
function agentNamedBy({ subagent, agent }: Template): string | undefined {
  return (subagent === "true" ? undefined : subagent) || agent || undefined;
}

export async function listTemplates(scope: Scope): Promise<Library["templates"]> {
  const listed = [...(await findTemplates(scope))].map(([name, path]) =>
    readTemplate(path).then(
      (template) => ({
        name,
        path,
        description: template.description ?? oneLine(template.body, 80),
        argumentHint: template["argument-hint"] ?? undefined,
      }),
      (error: unknown) => ({ name, path, description: "", problem: messageOf(error) }),
    ),
  );
  return Promise.all(listed);
}

export async function compileTemplate(
  path: string,
  templates: Map<string, string>,
  call: TemplateCall,
): Promise<NamedWork> {
  const template = await readTemplate(path);
  const names = (template.chain ?? []).map((name) => name.trim()).filter(Boolean);

  const links = names.map((name) => {
    const link = templates.get(name);
    if (link) return readTemplate(link);
    throw new LanesError(
      "bad_input",
      `The chain in ${path} names "${name}", and there is no such template. ${suggest(name, templates.keys())}`,
    );
  });
  const steps = (links.length > 0 ? await Promise.all(links) : [template]).map((each, index) =>
    stepOf(each, index, { ...call, agent: call.agent ?? agentNamedBy(each) ?? agentNamedBy(template) }),
  );

  const args = scriptArgs.safeParse(JSON.parse(JSON.stringify({ steps })));
  if (!args.success)
    throw new LanesError(
      "bad_input",
      `With your arguments filled in, the template ${path} ${describeIssues(args.error)}.`,
    );
  return {
    source: { name: template.name, script: templateScript },
    args: args.data,
    launches: steps.map(({ params }) => params),
    template: { path, call },
  };
}

function stepOf(template: Template, index: number, { words, agent, context }: TemplateCall): Step {
  const { name, body, model, skill, cwd } = template;
  const refuse = (cause: string): LanesError =>
    new LanesError("bad_input", `The prompt template "${name}" ${cause}`);

  // This rough estimate saves us from building a huge task that would be refused anyway.
  const insertedSize = (body.match(/\$\{?(@|ARGUMENTS|\d)/g)?.length ?? 0) * words.join(" ").length;
  if (insertedSize > 16 * limits.inputBytes)
    throw refuse(
      "would be over the limit of 1 MiB with these arguments. Shorten the template or the arguments.",
    );

  // Split first, so that an argument which says "{previous}" stays as it is.
  const parts = body.split("{previous}").map((part) => substitute(part, words));
  if (parts.join("previous").trim() === "") {
    throw refuse(
      template.chain
        ? "is a chain, which cannot be a step of another chain. Name its steps instead."
        : "has no task. Write a task in its file, or pass the arguments that it needs.",
    );
  }

  const asksForFork = template.fork || template.inheritContext;
  return {
    key: `prompt-${index + 1}-${name.replace(/[^A-Za-z0-9._-]/g, "-")}`.slice(0, 128),
    parts,
    params: {
      agent: agent || "delegate",
      label: name,
      model: model || undefined,
      context: context ?? (template.fresh ? "fresh" : asksForFork ? "fork" : undefined),
      skill,
      cwd: cwd || undefined,
    },
  };
}

/** Replaces `$1`, `$@`, `$ARGUMENTS`, `${2:-default}`, `${@:2}` and `${@:2:1}` as pi does, in a single pass. */
function substitute(text: string, words: string[]): string {
  const named = (name: string): string =>
    /^\d/.test(name) ? (words[Number(name) - 1] ?? "") : words.join(" ");
  const pattern =
    /\$(\d+|@|ARGUMENTS)|\$\{(\d+|@|ARGUMENTS):-([^}$]*(?:\$(?!\{)[^}$]*)*)\}|\$\{@:(\d+)(?::(\d+))?\}/g;

  return text.replace(pattern, (_, plain, optional, fallback, from, length) => {
    if (plain) return named(plain);
    if (optional) return named(optional) || fallback;
    return words
      .slice(Math.max(0, from - 1))
      .slice(0, length)
      .join(" ");
  });
}
