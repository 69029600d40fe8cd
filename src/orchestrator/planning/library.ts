import { existsSync } from "node:fs";
import { readdir, realpath } from "node:fs/promises";
import { basename, dirname, extname, isAbsolute, join } from "node:path";
import type { HostApi, Library } from "../../api/methods.ts";
import type { TemplateCall, WorkflowSource } from "../../api/params.ts";
import { ifMissing, LanesError, messageOf } from "../../base/errors.ts";
import { suggest } from "../../base/suggestions.ts";
import { Catalog } from "../../config/agents/catalog.ts";
import { readSettings, type Scope } from "../../config/settings.ts";
import { compileTemplate, findTemplates, listTemplates, type NamedWork } from "../../config/templates.ts";
import { nestedProject, untrustedNotice, userScope } from "../../config/trust.ts";
import { readWorkflow } from "../../config/workflows/script.ts";
import { readTextFile } from "../../platform/text-file.ts";
import type { Services } from "../state/services.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";

/** These mean the same in every project, since a name is all that a permission can go by. */
const reservedNames = ["review", "run-ci", "parallel"];

/** The only host commands that there are: by workflow, then by key. */
const grants: Record<string, Record<string, unknown[]> | undefined> = {
  "run-ci": { ci: ["npm test", "npm run typecheck"] },
};

export function isGranted({ name, isPackaged }: RunSpec, key: string, command: unknown): boolean {
  const keys = isPackaged ? grants[name] : undefined;
  return Object.entries(keys ?? {}).some(
    ([granted, commands]) => granted === key && commands.includes(command),
  );
}

function packagedFolder({ runtime }: Services): string {
  return join(runtime.folder, "resources", "workflows");
}

/** Goes by its text as well as its place, since a client may send any text with any path. */
export async function isPackaged(
  services: Services,
  { name, script, path }: WorkflowSource,
): Promise<boolean> {
  const packaged = join(packagedFolder(services), `${basename(name)}.js`);
  return path === packaged && existsSync(packaged) && script === (await readTextFile(packaged));
}

/** The project's first. Several may have one name. */
async function findWorkflows(services: Services): Promise<{ name: string; path: string }[]> {
  const { root } = services.project;
  const found = [join(root, ".pi", "workflows"), join(root, "workflows"), packagedFolder(services)].map(
    async (folder) => {
      const files = (await readdir(folder).catch(ifMissing)) ?? [];
      return files
        .filter((file) => /\.m?js$/.test(file))
        .sort()
        .map((file) => ({ name: basename(file, extname(file)), path: join(folder, file) }));
    },
  );
  return (await Promise.all(found)).flat();
}

export async function listLibrary(
  services: Services,
  { env, cwd, trusted }: HostApi["library.list"]["params"],
): Promise<Library> {
  const personal = await userScope(services.project, env);
  const nested = await nestedProject(personal.agentDirectory, personal.root, await realpath(cwd));
  const scope = { ...personal, nested, trusted: trusted ?? personal.trusted };
  const catalog = await Catalog.load(services.runtime, scope, await readSettings(scope));

  return {
    agents: catalog.summaries(),
    problems: catalog.problems,
    workflows: await listWorkflows(services),
    templates: await listTemplates(scope),
  };
}

async function listWorkflows(services: Services): Promise<Library["workflows"]> {
  const listed = (await findWorkflows(services)).map(async ({ name, path }) => {
    const description = await readTextFile(path).then(
      (script) => /^\s*\/\/ *(.*)/.exec(script)?.[1] ?? "",
      messageOf,
    );
    return { name, path, description, isPackaged: dirname(path) === packagedFolder(services) };
  });
  return Promise.all(listed);
}

/** What a name stands for: a script or else a prompt template. Words given to a script are its `args.task`. */
export async function namedWork(
  services: Services,
  scope: Scope,
  { type, name, call = { words: [] } }: { type: "named" | "template"; name: string; call?: TemplateCall },
): Promise<NamedWork> {
  const workflows = type === "named" ? await findWorkflows(services) : [];
  const named = workflows.filter((workflow) => workflow.name === name);
  const templates = await findTemplates(scope);

  // A person's own template comes before a shortcut of ours.
  const [first] = named;
  const isShadowed = first && dirname(first.path) === packagedFolder(services) && templates.has(name);
  const workflow = (reservedNames.includes(name) && named.at(-1)) || (!isShadowed && first);

  if (workflow) {
    if (call.agent || call.context)
      throw new LanesError(
        "usage",
        `"${name}" is a script, and only a prompt template takes --subagent, --fresh or --fork.`,
      );
    const own =
      dirname(workflow.path) === packagedFolder(services) && (named.at(-2)?.path ?? templates.get(name));
    return {
      notices: own ? [`"${name}" is always the packaged workflow. To run yours, give its path: ${own}`] : [],
      source: await readWorkflow(workflow.path),
      args: call.words.length > 0 ? { task: call.words.join(" ") } : {},
    };
  }

  const template = isAbsolute(name) ? name : templates.get(name);
  if (template) return compileTemplate(template, templates, call);

  const names = [...workflows.map((each) => each.name), ...templates.keys()];
  const next = existsSync(join(scope.root, ".pi", "prompts", `${basename(name)}.md`))
    ? untrustedNotice
    : suggest(name, names);
  throw new LanesError("bad_input", `There is no file, workflow or prompt template "${name}". ${next}`);
}
