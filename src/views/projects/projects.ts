import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { LanesError } from "../../base/errors.ts";
import type { Environment } from "../../platform/environment.ts";
import { hasStore, isWithin, locateProject } from "../../platform/project.ts";
import { notify, pickText } from "../dialogs.ts";
import type { ReviewedRevisions } from "../review/reviewed.ts";
import { OpenProject, type RunUpdate, type WindowParts } from "./open-project.ts";

/** The projects of this window. A project that has never had a run stays untouched until the user opens Pi Lanes. */
export class Projects {
  private readonly changed = new vscode.EventEmitter<RunUpdate | undefined>();
  readonly onDidChange = this.changed.event;

  readonly reviewed: ReviewedRevisions;
  private readonly parts: WindowParts;
  private readonly byRoot = new Map<string, OpenProject>();
  /** Projects that are not workspace folders, such as the demo. */
  private readonly demos = new Set<OpenProject>();
  private readonly folderWatch: vscode.Disposable;
  private isInUse = false;

  constructor(parts: WindowParts, reviewed: ReviewedRevisions) {
    this.reviewed = reviewed;
    this.parts = parts;
    this.folderWatch = vscode.workspace.onDidChangeWorkspaceFolders(() => this.followFolders());
    this.followFolders();
  }

  get all(): OpenProject[] {
    return [...this.byRoot.values()];
  }

  /** The user's own projects, without the demo. */
  get own(): OpenProject[] {
    return this.all.filter((project) => !this.demos.has(project));
  }

  at(root: string): OpenProject {
    const project = this.byRoot.get(root);
    if (project) return project;
    throw new LanesError("not_found", `${root} is no longer open in this window. Open it to see its runs.`);
  }

  /** Connects to every project's host. Resolves once their runs are known. */
  async connectAll(): Promise<void> {
    this.isInUse = true;
    await Promise.all(this.all.map((project) => project.connect()));
  }

  /** Returns the project that contains a file. If projects are nested, it returns the innermost one. */
  containing({ fsPath }: vscode.Uri): OpenProject | undefined {
    const owners = this.all.filter(
      ({ project, folder }) => isWithin(project.root, fsPath) || isWithin(folder, fsPath),
    );
    return owners.sort((a, b) => b.project.root.length - a.project.root.length)[0];
  }

  /** Returns the project of a file or a row, or else the only project, or else the project that the user picks. */
  async choose(given?: unknown): Promise<OpenProject | undefined> {
    const all = this.own;
    const owner =
      given instanceof vscode.Uri
        ? this.containing(given)
        : this.byRoot.get((given as { root?: string })?.root ?? "");
    if (all.length === 0 && !owner)
      return void notify("info", "Pi Lanes needs a project. Open a folder first.", {
        "Open Folder": ["openFolder"],
      });
    if (owner || all.length === 1) return owner ?? all[0];

    const items = all.map((open) => ({
      label: pickText(open.name),
      description: pickText(open.folder),
      open,
    }));
    return (await vscode.window.showQuickPick(items, { placeHolder: "Which project?" }))?.open;
  }

  addDemo(folder: string, env: Environment): OpenProject {
    const demo = this.open(folder, env);
    demo.name = "demo";
    this.demos.add(demo);
    return demo;
  }

  async showOlderRuns(): Promise<void> {
    await Promise.all(this.all.map((project) => project.hasOlderRuns && project.showOlderRuns()));
  }

  async close(): Promise<void> {
    this.folderWatch.dispose();
    this.changed.dispose();
    await Promise.allSettled(this.all.map((project) => project.close()));
  }

  private open(folder: string, env?: Environment): OpenProject {
    const project = locateProject(folder, { ...process.env, ...env });
    const known = this.byRoot.get(project.root);
    if (known) return known;

    const opened = new OpenProject(this.parts, { project, folder, env }, (update) =>
      this.changed.fire(update),
    );
    this.byRoot.set(project.root, opened);
    // The connection is deferred so that it does not slow down the window's start.
    if (this.isInUse || hasStore(project)) setImmediate(() => void opened.connect());
    return opened;
  }

  private followFolders(): void {
    const folders = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri);
    const local = folders.filter(({ scheme, fsPath }) => scheme === "file" && existsSync(fsPath));
    const wanted = new Set([...this.demos, ...local.map(({ fsPath }) => this.open(fsPath))]);

    for (const [root, project] of this.byRoot) {
      if (wanted.has(project)) continue;
      this.byRoot.delete(root);
      project.close().catch((error: Error) => this.parts.log.error(error));
    }
    this.changed.fire(undefined);
  }
}
