import { globSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { AgentSummary, Library } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { suggest } from "../../base/suggestions.ts";
import { forEachFile } from "../../platform/disk.ts";
import type { Runtime } from "../../platform/runtime.ts";
import { projectFolders, type Scope, type Settings } from "../settings.ts";
import { type AgentFile, readAgentFile } from "./agent-file.ts";
import { type Listing, listAgentFolder, resolveLinks } from "./agent-folder.ts";
import type { Agent, LaunchableAgent } from "./definition.ts";
import { intendedName } from "./file-names.ts";

/** Returns whether the agent has its own extensions. They can add providers that pi does not list otherwise. */
export function mayBringModels({ profile }: LaunchableAgent): boolean {
  return Boolean(profile.extensions?.length || profile.extraExtensions.length);
}

const untrusted = {
  problem: 'The project is not trusted. Trust it with /trust in pi, or run with "--approve".',
};

export class Catalog {
  /** Files and folders that need fixing, whether or not another agent has their name. */
  readonly problems: Library["problems"] = [];
  private readonly agents = new Map<string, Agent>();

  /** Loads all agents. A later source replaces agents of the same name, unless it is an untrusted project. */
  static async load(runtime: Runtime, scope: Scope, settings: Settings): Promise<Catalog> {
    const { user, project, excluded } = settings.agentFolders;
    const scanned = (patterns: string[]): string[] => patterns.flatMap((pattern) => globSync(pattern).sort());
    const inProject = (folder: string): string[] => [join(folder, ".agents"), join(folder, ".pi", "agents")];
    const sources: [Agent["source"], string[]][] = [
      ["packaged", settings.subagents.disableBuiltins ? [] : [join(runtime.folder, "resources", "agents")]],
      ["user", [...scanned(user), join(scope.agentDirectory, "agents"), join(homedir(), ".agents")]],
      ["project", [...scanned(project), ...projectFolders(scope).flatMap(inProject)]],
    ];
    const skipped = await Promise.all(excluded.map(resolveLinks));
    const listings = await Promise.all(
      sources.flatMap(([source, folders]) =>
        folders.map(async (folder) => ({ source, ...(await listAgentFolder(folder, skipped)) })),
      ),
    );

    const catalog = new Catalog();
    for (const { source, files, unreadable } of listings) {
      const read = await forEachFile(files, (file) => readAgentFile(file, source, settings));
      catalog.addFolder(read.flat(), unreadable, source !== "project" || scope.trusted);
    }
    catalog.problems.sort((a, b) => a.file.localeCompare(b.file));
    return catalog;
  }

  summaries(): AgentSummary[] {
    return [...this.agents.values()].map(({ launch, ...agent }) => ({
      ...agent,
      ...("problem" in launch ? launch : { tools: launch.profile.tools, model: launch.model }),
    }));
  }

  /** Finds an agent by its name or an alias. Throws if there is no such agent, or if it cannot be launched. */
  resolve(name: string): LaunchableAgent {
    const agent = this.agents.get(name) ?? this.byAlias(name);
    if (!agent)
      throw new LanesError(
        "unknown_agent",
        `There is no agent "${name}". ${suggest(name, this.agents.keys())}`,
      );

    if ("problem" in agent.launch) {
      throw new LanesError(
        "invalid_agent",
        `Cannot launch the agent "${name}" (${agent.file}). ${agent.launch.problem}`,
      );
    }
    return agent.launch;
  }

  private addFolder(files: AgentFile[], unreadable: Listing["unreadable"], isTrusted: boolean): void {
    for (const { folder, cause } of unreadable) {
      const problem = `The folder ${folder} cannot be read (${cause}), and it may hold agents that replace others. Fix it, remove it, or add it to "agentExcludeDirs".`;
      this.problems.push({ file: folder, message: problem });
      if (!isTrusted) continue;
      for (const agent of this.agents.values())
        this.agents.set(agent.name, { ...agent, launch: { problem } });
    }

    const found = files.filter((each) => each.type === "agent");
    if (isTrusted) {
      const defined = new Set(found.map(({ agent }) => agent.name));
      for (const file of files) this.blockLookalikes(file, defined);
    }

    for (const { agent, problem } of found) {
      if (problem) this.problems.push({ file: agent.file, message: problem });
      if (isTrusted) this.agents.set(agent.name, agent);
      else if (!this.agents.has(agent.name)) this.agents.set(agent.name, { ...agent, launch: untrusted });
    }
  }

  /**
   * Blocks an earlier agent if this file seems meant to replace it but fails to. The earlier agent may have more rights
   * than the user intends. `defined` holds the names that the file's own folder does define.
   */
  private blockLookalikes(found: AgentFile, defined: Set<string>): void {
    const { file, name } = found.type === "agent" ? found.agent : found;

    for (const earlier of [...this.agents.values()]) {
      const meant = [earlier.name, ...earlier.aliases].find(
        (each) => intendedName(each) === intendedName(name),
      );
      if (!meant || defined.has(meant)) continue;

      const reason =
        found.type === "other" ? found.reason : `names its agent "${name}". Give it "name: ${meant}"`;
      const problem = `This file looks like the agent "${meant}", but it ${reason}. If it is not meant as "${meant}", give it a different name.`;
      const aliases = meant === earlier.name ? earlier.aliases : [];
      this.problems.push({ file, message: problem });
      this.agents.set(meant, { ...earlier, name: meant, aliases, file, launch: { problem } });
    }
  }

  /** Finds an agent by an alias. The user's own agent wins over a packaged agent. */
  private byAlias(alias: string): Agent | undefined {
    const matches = [...this.agents.values()].filter(({ aliases }) => aliases.includes(alias));
    const [own, other] = matches.filter(
      ({ source, launch }) => source !== "packaged" && launch !== untrusted,
    );
    if (!own || !other) return own ?? matches[0];

    throw new LanesError(
      "invalid_agent",
      `"${alias}" is an alias of both "${own.name}" (${own.file}) and "${other.name}" (${other.file}). Use the agent's name instead.`,
    );
  }
}
