import * as vscode from "vscode";
import type { Library } from "../../api/methods.ts";
import { messageOf } from "../../base/errors.ts";
import { agentDirectory } from "../../platform/environment.ts";
import type { OpenProject } from "../projects/open-project.ts";

/** Saving a file causes several events, so a refresh waits this long. */
const settleMs = 200;

interface CachedLibrary {
  library?: Library;
  problem?: string;
  watch: vscode.Disposable;
}

/** Loads each project's workflows, templates and agents on first use, and reloads them when their files change. */
export class Libraries {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  private readonly known = new Map<OpenProject, CachedLibrary>();
  private timer: NodeJS.Timeout | undefined;

  /** Returns no library until it has been loaded. `onDidChange` fires at that point. */
  of(project: OpenProject): Omit<CachedLibrary, "watch"> {
    if (!this.known.has(project)) {
      this.known.set(project, { watch: this.watch(project) });
      void this.fetch(project);
    }
    return this.known.get(project) as CachedLibrary;
  }

  refresh(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      for (const project of this.known.keys()) void this.fetch(project);
    }, settleMs);
  }

  dispose(): void {
    clearTimeout(this.timer);
    for (const { watch } of this.known.values()) watch.dispose();
    this.changed.dispose();
  }

  private async fetch(project: OpenProject): Promise<void> {
    const known = this.known.get(project) as CachedLibrary;
    if (project.isClosed) {
      known.watch.dispose();
      return void this.known.delete(project);
    }

    try {
      const library = await project.listLibrary();
      Object.assign(known, { library, problem: undefined });
    } catch (error) {
      known.problem = messageOf(error);
    }
    this.changed.fire();
  }

  /** Watches only some parts of pi's agent directory, because it also holds sessions and our store. */
  private watch({ project, env }: OpenProject): vscode.Disposable {
    const user = vscode.Uri.file(agentDirectory(env));
    const patterns = [
      new vscode.RelativePattern(project.root, "{.pi,.agents,workflows,**/.pi/**,**/.agents/**,workflows/*}"),
      new vscode.RelativePattern(user, "{settings.json,trust.json}"),
      ...["agents", "prompts"].map(
        (name) => new vscode.RelativePattern(vscode.Uri.joinPath(user, name), "**"),
      ),
    ];

    const watchers = patterns.map((pattern) => vscode.workspace.createFileSystemWatcher(pattern));
    for (const { onDidCreate, onDidChange, onDidDelete } of watchers)
      for (const event of [onDidCreate, onDidChange, onDidDelete]) event(() => this.refresh());
    return vscode.Disposable.from(...watchers);
  }
}
