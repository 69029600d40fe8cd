import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import * as z from "zod";
import { legacyAdvice } from "../../checks/legacy.ts";
import { suggest } from "../../checks/nearest.ts";
import type { LiteralLaunch } from "../../checks/script.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { Library } from "../../protocol/api.ts";
import { ifMissing, LanesError, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import {
  describeIssues,
  type Json,
  nameList,
  scriptArgs,
  type TemplateCall,
  type WorkflowSource,
} from "../../protocol/params.ts";
import { oneLine } from "../../protocol/wording.ts";
import { flagField, parseFrontmatter, textField, withLine } from "../agents/frontmatter.ts";
import { projectFolders, type Scope } from "../agents/settings.ts";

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
  model: textField,
  skill: nameList.optional(),
  cwd: textField,
  fresh: flagField,
  fork: flagField,
  inheritContext: flagField,
  chain: z.union([z.string().transform((text) => text.split("->")), z.array(z.string())]).nullish(),
});

/** What a name was found to stand for. */
export interface NamedWork {
  source: WorkflowSource;
  args: Record<string, Json>;
  /** What will be launched, where the script does not spell that out. */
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

/** Paths by name. A trusted project's win over the user's. */
export async function findTemplates(scope: Scope): Promise<Map<string, string>> {
  const { agentDirectory, trusted } = scope;
  const found = new Map<string, string>();

  for (const folder of [
    join(agentDirectory, "prompts"),
    ...(trusted ? projectFolders(scope) : []).map((each) => join(each, ".pi", "prompts")),
  ]) {
    const files = (await readdir(folder).catch(ifMissing)) ?? [];
    for (const file of files.filter((name) => name.endsWith(".md")).sort())
      found.set(basename(file, ".md"), join(folder, file));
  }
  return found;
}

async function readTemplate(path: string): Promise<Template> {
  if (path.endsWith(".chain.md"))
    throw new LanesError("bad_input", `Cannot run ${path}: ${legacyAdvice("chain")}`);
  const text = await readTextFile(path);

  try {
    const { fields, body } = parseFrontmatter(text, Object.keys(templateFields.shape)) ?? {
      fields: {},
      body: text.trim(),
    };
    return { ...templateFields.parse(fields), name: basename(path, ".md"), body };
  } catch (error) {
    const cause = error instanceof z.ZodError ? withLine(describeIssues(error), text) : messageOf(error);
    throw new LanesError("bad_input", `The prompt template ${path} needs mending: ${cause}.`);
  }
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
    stepOf(each, index, call),
  );

  const args = scriptArgs.safeParse(JSON.parse(JSON.stringify({ steps })));
  if (!args.success)
    throw new LanesError("bad_input", `With its arguments, ${path} ${describeIssues(args.error)}.`);
  return {
    source: { name: template.name, script: templateScript },
    args: args.data,
    launches: steps.map(({ params }) => params),
    template: { path, call },
  };
}

function stepOf(template: Template, index: number, { words, agent, context }: TemplateCall): Step {
  const { name, body, subagent, model, skill, cwd } = template;
  const refuse = (cause: string): LanesError =>
    new LanesError("bad_input", `The prompt template "${name}" ${cause}`);

  // A rough bound, which spares us making a task that would then be refused.
  const put = (body.match(/\$\{?(@|ARGUMENTS|\d)/g)?.length ?? 0) * words.join(" ").length;
  if (put > 16 * limits.inputBytes)
    throw refuse("would be over the limit of 1 MiB with these arguments. Shorten either.");

  // Split first, so that an argument which says "{previous}" stays as it is.
  const parts = body.split("{previous}").map((part) => substitute(part, words));
  if (parts.join("previous").trim() === "") {
    throw refuse(
      template.chain
        ? "is a chain, which cannot be a step of another. Name its steps instead."
        : "gives no task. Write one in it, or give it its arguments.",
    );
  }

  const asksForFork = template.fork || template.inheritContext;
  const named = agent ?? (subagent === "true" ? undefined : subagent);
  return {
    key: `prompt-${index + 1}-${name.replace(/[^A-Za-z0-9._-]/g, "-")}`.slice(0, 128),
    parts,
    params: {
      agent: named || "delegate",
      label: name,
      model: model || undefined,
      context: context ?? (template.fresh ? "fresh" : asksForFork ? "fork" : undefined),
      skill,
      cwd: cwd || undefined,
    },
  };
}

/** `$1`, `$@`, `$ARGUMENTS`, `${2:-default}`, `${@:2}` and `${@:2:1}`, as in pi. What is put in is not read again. */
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
