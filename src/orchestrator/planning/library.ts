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

/** These names mean the same in every project, because a permission can refer to a workflow only by its name. */
const reservedNames = ["review", "run-ci", "parallel"];

/** The only host commands that are allowed, by workflow and then by key. */
const grants: Record<string, Record<string, unknown[]> | undefined> = {
  "run-ci": { ci: ["npm test", "npm run typecheck"] },
};

export function isGranted({ name, isPackaged }: RunSpec, key: string, command: unknown): boolean {
  const granted = Object.entries((isPackaged && grants[name]) || {});
  return granted.some(([each, commands]) => each === key && commands.includes(command));
}

function packagedFolder({ runtime }: Services): string {
  return join(runtime.folder, "resources", "workflows");
}

/** Checks the script's text as well as its path, because a client may send any text with any path. */
export async function isPackaged(
  services: Services,
  { name, script, path }: WorkflowSource,
): Promise<boolean> {
  const packaged = join(packagedFolder(services), `${basename(name)}.js`);
  return path === packaged && existsSync(packaged) && script === (await readTextFile(packaged));
}

/** Returns all workflows, the project's first. Several may have the same name. */
async function findWorkflows(services: Services): Promise<{ name: string; path: string }[]> {
  const { root } = services.project;
  const folders = [join(root, ".pi", "workflows"), join(root, "workflows"), packagedFolder(services)];
  const found = folders.map(async (folder) => {
    const files = (await readdir(folder).catch(ifMissing)) ?? [];
    const scripts = files.filter((file) => /\.m?js$/.test(file)).sort();
    return scripts.map((file) => ({ name: basename(file, extname(file)), path: join(folder, file) }));
  });
  return (await Promise.all(found)).flat();
}

export async function listLibrary(
  services: Services,
  { env, cwd, trusted }: HostApi["library.list"]["params"],
): Promise<Library> {
  const userFiles = await userScope(services.project, env);
  const nested = await nestedProject(userFiles.agentDirectory, userFiles.root, await realpath(cwd));
  const scope = { ...userFiles, nested, trusted: trusted ?? userFiles.trusted };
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

/** Resolves a name to a script or else to a prompt template. Words given to a script become its `args.task`. */
export async function namedWork(
  services: Services,
  scope: Scope,
  { type, name, call = { words: [] } }: { type: "named" | "template"; name: string; call?: TemplateCall },
): Promise<NamedWork> {
  const workflows = type === "named" ? await findWorkflows(services) : [];
  const named = workflows.filter((workflow) => workflow.name === name);
  const templates = await findTemplates(scope);

  // The user's own template wins over a packaged workflow.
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
