import * as vscode from "vscode";
import { hasEnded } from "../../api/runs.ts";
import { messageOf } from "../../base/errors.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseSubject, type Target } from "../target.ts";
import type { BoardParts } from "./board.ts";
import { Board } from "./board.ts";

const viewType = "piLanes.board";

/** Manages the open boards, at most one for each run. They are restored after a reload. */
export class Boards {
  private readonly projects: Projects;
  private readonly parts: BoardParts;
  private readonly open = new Set<Board>();
  private readonly subscriptions: vscode.Disposable;

  constructor(projects: Projects, parts: BoardParts) {
    this.projects = projects;
    this.parts = parts;

    this.subscriptions = vscode.Disposable.from(
      projects.onDidChange(() => {
        for (const board of this.open) board.schedule();
      }),
      vscode.window.registerWebviewPanelSerializer(viewType, {
        deserializeWebviewPanel: (panel, state?: { address?: Target }) => this.restore(panel, state?.address),
      }),
    );
  }

  /** Shows a run's board. If no run is given and exactly one is running, it shows that run. */
  async show(given: unknown, column = vscode.ViewColumn.Active): Promise<void> {
    await this.projects.connectAll();
    const live = this.projects.all.flatMap(({ project, runs }) =>
      runs
        .filter(({ state, parent }) => !hasEnded(state) && !parent)
        .map(({ id }) => ({ root: project.root, run: id })),
    );
    const subject = await chooseSubject(this.projects, given ?? (live.length === 1 ? live : undefined), {
      prompt: "Show the board of which run?",
      ifNone: "There is no run yet. Start one with Run Agent… or Run Workflow….",
      run: ({ parent }) => !parent,
    });
    if (!subject) return;

    const { project, run, child } = subject;
    await project.keepWatching(run.id);
    const known = [...this.open].find((board) => board.runId === run.id);
    known?.panel.reveal();

    const board =
      known ?? this.createBoard(vscode.window.createWebviewPanel(viewType, "Board", column), project, run.id);
    if (child) board.select({ run: run.id, key: child.key });
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private async restore(panel: vscode.WebviewPanel, address: Target | undefined): Promise<void> {
    try {
      const project = this.projects.at(address?.root ?? "");
      await project.keepWatching(address?.run ?? "");
      this.createBoard(panel, project, address?.run ?? "");
    } catch (error) {
      this.parts.log.info(`A board could not be restored: ${messageOf(error)}`);
      panel.dispose();
    }
  }

  private createBoard(panel: vscode.WebviewPanel, project: OpenProject, run: string): Board {
    const board = new Board(panel, project, run, this.parts);
    panel.iconPath = new vscode.ThemeIcon("graph-left");
    panel.onDidDispose(() => this.open.delete(board));
    this.open.add(board);
    return board;
  }
}
