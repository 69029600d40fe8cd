import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { hasEnded } from "../api/runs.ts";
import { oneLine, plainText } from "../base/text.ts";
import type { Holding } from "./library/rows.ts";
import type { Projects } from "./projects/projects.ts";
import type { Target } from "./target.ts";

export type Icon = readonly [codicon: string, themeColor?: string];

/** A row of a tree, as data. With `root` and `run` it is a target for commands. */
export interface Row extends Partial<Target> {
  id: string;
  label: string;
  description?: string;
  tooltip?: string;
  icon?: Icon;
  /** Words that menus match, to offer the actions that apply. */
  traits?: (string | false | undefined)[];
  /** Runs on a click, without arguments: it reads the selection. */
  command?: string;
  /** The apply that it stands for, and a file of output that a click opens. */
  apply?: string;
  log?: string;
  holding?: Holding;
  /** The id of the lead or the schedule that it stands for. */
  lead?: string;
  schedule?: string;
  isExpanded?: boolean;
  children?: Row[];
}

const redrawMs = 10;
/** VS Code shows a change at once only if none came for 200 ms before it, and else puts it off again with each. */
const calmMs = 210;
const clockMs = 1000;

/**
 * A tree view that is a function of the projects' state. Only rows that differ are refreshed, because VS Code
 * drops a click on a row that it is refreshing.
 */
export class LiveTree implements vscode.TreeDataProvider<Row> {
  private readonly changed = new vscode.EventEmitter<Row[] | undefined>();
  readonly onDidChangeTreeData = this.changed.event;

  private readonly projects: Projects;
  private readonly draw: (projects: Projects, now: number) => Row[];
  private readonly view: vscode.TreeView<Row>;
  private readonly disposables: vscode.Disposable[];
  private roots: Row[] = [];
  /** Rows that are to open, and have not. */
  private readonly shut = new Set<Row>();
  private timer: NodeJS.Timeout | undefined;
  private isDue = false;
  /** What VS Code has yet to be told of, and when it last was. */
  private untold = noDifferences();
  private toldAt = -Infinity;

  constructor(id: string, projects: Projects, draw: LiveTree["draw"]) {
    this.projects = projects;
    this.draw = draw;
    this.view = vscode.window.createTreeView(id, { treeDataProvider: this, canSelectMany: true });

    const onShown = (): void => {
      if (!this.view.visible) return;
      void projects.use();
      this.schedule();
    };
    this.disposables = [
      this.view,
      this.changed,
      this.view.onDidChangeVisibility(onShown),
      this.view.onDidExpandElement(({ element }) => this.shut.delete(element)),
      this.view.onDidCollapseElement(({ element }) => this.shut.delete(element)),
      projects.onDidChange(() => this.schedule()),
    ];
    onShown();
  }

  /** While VS Code fetches the rows anew, it knows of no selection. */
  async selected(): Promise<Row | undefined> {
    for (let tries = 0; tries < 150 && this.view.selection.length === 0; tries++) await sleep(redrawMs);
    return this.view.selection[0];
  }

  setBadge(badge: vscode.ViewBadge | undefined): void {
    this.view.badge = badge;
  }

  getChildren(row?: Row): Row[] {
    return row ? (row.children ?? []) : this.roots;
  }

  getParent(row: Row): Row | undefined {
    const within = (rows: Row[] = []): Row | undefined =>
      rows.find(({ children }) => children?.includes(row)) ??
      rows.map(({ children }) => within(children)).find(Boolean);
    return within(this.roots);
  }

  getTreeItem(row: Row): vscode.TreeItem {
    const { None, Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
    const [codicon, color] = row.icon ?? [];

    return {
      id: row.id,
      label: oneLine(row.label),
      description: row.description && oneLine(row.description, 300),
      // A string, since Markdown would let a label draw images and links.
      tooltip: row.tooltip && plainText(row.tooltip).slice(0, 2000),
      accessibilityInformation: { label: oneLine(row.tooltip ?? row.label, 500) },
      iconPath: codicon && new vscode.ThemeIcon(codicon, color ? new vscode.ThemeColor(color) : undefined),
      contextValue: row.traits?.filter(Boolean).join(" "),
      command: row.command ? { command: row.command, title: "Open" } : undefined,
      collapsibleState: row.children ? (row.isExpanded ? Expanded : Collapsed) : None,
    };
  }

  /** To be called when something else that the rows are drawn from has changed. */
  schedule(): void {
    if (this.isDue) return;
    this.isDue = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.redraw(), redrawMs);
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(...this.disposables).dispose();
  }

  private redraw(): void {
    this.isDue = false;
    if (!this.view.visible) return;

    const { all } = this.projects;
    const before = this.roots;
    this.roots = merge(before, this.draw(this.projects, Date.now()), this.untold);
    if (idsOf(before) !== idsOf(this.roots)) Object.assign(this.untold, { isWhole: true, isNew: true });

    // A clock or a count waits for the next second, to leave the way free for a change of state.
    const waitMs = this.toldAt + (this.untold.isNew ? calmMs : clockMs) - performance.now();
    if (waitMs > 0) {
      this.timer = setTimeout(() => this.redraw(), waitMs);
      return;
    }
    this.tell();

    const message = all.flatMap(({ notices }) => notices.map(plainText)).join("\n");
    if (message !== (this.view.message ?? "")) this.view.message = message || undefined;

    const hasClock = all.some(({ runs }) =>
      runs.some(({ children }) => children.some(({ state }) => !hasEnded(state))),
    );
    if (hasClock) this.timer = setTimeout(() => this.redraw(), clockMs);
  }

  private tell(): void {
    const { isWhole, stale, sprouted } = this.untold;
    if (!isWhole && stale.size === 0) return;

    this.untold = noDifferences();
    this.toldAt = performance.now();
    this.changed.fire(isWhole ? undefined : [...stale]);
    for (const row of sprouted) void this.open(row);
  }

  /** VS Code keeps a row shut that it first knew as a leaf, and drops a reveal that crosses a refresh. */
  private async open(row: Row): Promise<void> {
    this.shut.add(row);
    for (let tries = 0; tries < 5 && this.shut.has(row) && this.view.visible; tries++) {
      // One that has gone meanwhile need not open.
      await this.view.reveal(row, { select: false, expand: true }).then(undefined, () => {});
      await sleep(calmMs * 2 ** tries);
    }
    this.shut.delete(row);
  }
}

function idsOf(rows: Row[] = []): string {
  return rows.map(({ id }) => id).join("\n");
}

function outlineOf({ icon, traits, children }: Row): string {
  return JSON.stringify([icon, traits, children && idsOf(children)]);
}

function lookOf({ children, ...row }: Row): string {
  return JSON.stringify([row, children && idsOf(children)]);
}

interface Differences {
  isWhole: boolean;
  /** Some row has another icon or other children. */
  isNew: boolean;
  stale: Set<Row>;
  /** They have their first children, and are to show them. */
  sprouted: Row[];
}

function noDifferences(): Differences {
  return { isWhole: false, isNew: false, stale: new Set(), sprouted: [] };
}

/** VS Code knows a row by its object, so the old objects take the new content. */
function merge(before: Row[], after: Row[], found: Differences): Row[] {
  const known = new Map(before.map((row) => [row.id, row]));

  return after.map((row) => {
    const old = known.get(row.id);
    if (!old) return row;

    if (lookOf(old) !== lookOf(row)) found.stale.add(old);
    found.isNew ||= outlineOf(old) !== outlineOf(row);
    if (row.isExpanded && row.children && !old.children) found.sprouted.push(old);
    return Object.assign(old, row, {
      children: row.children && merge(old.children ?? [], row.children, found),
    });
  });
}
