import { readdir } from "node:fs/promises";
import { basename, extname, join } from "node:path";
import { suggest } from "../../checks/nearest.ts";
import { readWorkflow } from "../../checks/script.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { Library } from "../../protocol/api.ts";
import { ifMissing, LanesError, messageOf } from "../../protocol/errors.ts";
import type { WorkflowSource } from "../../protocol/params.ts";
import type { Services } from "../services.ts";

/** Paths by name. A project's script wins over a packaged one. */
async function findWorkflows({ project, runtime }: Services): Promise<Map<string, string>> {
  const folders = [
    join(project.root, ".pi", "workflows"),
    join(project.root, "workflows"),
    join(runtime.folder, "resources", "workflows"),
  ];
  const found = new Map<string, string>();

  for (const folder of folders) {
    const files = (await readdir(folder).catch(ifMissing)) ?? [];
    for (const file of files.filter((name) => /\.m?js$/.test(name)).sort()) {
      const name = basename(file, extname(file));
      if (!found.has(name)) found.set(name, join(folder, file));
    }
  }
  return found;
}

export async function listWorkflows(services: Services): Promise<Library["workflows"]> {
  const listed = [...(await findWorkflows(services))].map(async ([name, path]) => {
    const description = await readTextFile(path).then(
      (script) => /^\s*\/\/ *(.*)/.exec(script)?.[1] ?? "",
      messageOf,
    );
    return { name, path, description };
  });
  return Promise.all(listed);
}

export async function namedWorkflow(services: Services, name: string): Promise<WorkflowSource> {
  const workflows = await findWorkflows(services);
  const path = workflows.get(name);
  if (path) return readWorkflow(path);

  const next = suggest(name, workflows.keys()) || "Give a script's path, or put it in .pi/workflows.";
  throw new LanesError("bad_input", `There is no file or workflow "${name}". ${next}`);
}
