import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { type ChildStatus, hasEnded } from "../api/runs.ts";
import { oneLine, plainText } from "../base/text.ts";
import type { LibraryItem } from "./library/rows.ts";
import type { Projects } from "./projects/projects.ts";
import type { Target } from "./target.ts";

export type Icon = readonly [codicon: string, themeColor?: string];

/** A row of a tree, as data. A row that has `root` and `run` is also a target for commands. */
export interface Row extends Partial<Target> {
  id: string;
  label: string;
  description?: string;
  tooltip?: string;
  icon?: Icon;
  /** The words that the `when` clauses of menus match, to decide which actions the row offers. */
  traits?: (string | false | undefined)[];
  /** The command that a click runs. It receives no arguments and reads the selection. */
  command?: string;
  /** For the row of a merge train: the id of that apply. */
  apply?: string;
  /** The log file that a click opens. */
  log?: string;
  item?: LibraryItem;
  /** For the row of a lead: its id. */
  lead?: string;
  /** For the row of a schedule: its id. */
  schedule?: string;
  isExpanded?: boolean;
  children?: Row[];
}

const redrawMs = 10;
/** VS Code postpones a refresh that comes within 200 ms of the previous one, so our refreshes are further apart. */
const quietMs = 210;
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
  /** Rows that should be expanded but are still collapsed. */
  private readonly toExpand = new Set<Row>();
  private timer: NodeJS.Timeout | undefined;
  private isRedrawScheduled = false;
  /** The changes that VS Code has not been told about, and the time of the last refresh. */
  private pending = noDifferences();
  private refreshedAt = -Infinity;

  constructor(id: string, projects: Projects, draw: LiveTree["draw"]) {
    this.projects = projects;
    this.draw = draw;
    this.view = vscode.window.createTreeView(id, { treeDataProvider: this, canSelectMany: true });

    const onShown = (): void => {
      if (!this.view.visible) return;
      void projects.connectAll();
      this.schedule();
    };
    this.disposables = [
      this.view,
      this.changed,
      this.view.onDidChangeVisibility(onShown),
      this.view.onDidExpandElement(({ element }) => this.toExpand.delete(element)),
      this.view.onDidCollapseElement(({ element }) => this.toExpand.delete(element)),
      projects.onDidChange(() => this.schedule()),
    ];
    onShown();
  }

  /** Returns the selected row. It waits briefly, because VS Code reports no selection while it refreshes the rows. */
  async selected(): Promise<Row | undefined> {
    for (let tries = 0; tries < 150 && this.view.selection.length === 0; tries++) await sleep(redrawMs);
    return this.view.selection[0];
  }

  setBadge(value: number, tooltip: string): void {
    this.view.badge = value > 0 ? { value, tooltip } : undefined;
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
      // The tooltip is a plain string, because Markdown would let a label show images and links.
      tooltip: row.tooltip && plainText(row.tooltip).slice(0, 2000),
      accessibilityInformation: { label: oneLine(row.tooltip ?? row.label, 500) },
      iconPath: codicon && new vscode.ThemeIcon(codicon, color ? new vscode.ThemeColor(color) : undefined),
      contextValue: row.traits?.filter(Boolean).join(" "),
      command: row.command ? { command: row.command, title: "Open" } : undefined,
      collapsibleState: row.children ? (row.isExpanded ? Expanded : Collapsed) : None,
    };
  }

  /** Schedules a redraw. Call this when data outside `Projects` that the rows depend on has changed. */
  schedule(): void {
    if (this.isRedrawScheduled) return;
    this.isRedrawScheduled = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.redraw(), redrawMs);
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(...this.disposables).dispose();
  }

  private redraw(): void {
    this.isRedrawScheduled = false;
    if (!this.view.visible) return;

    const { all } = this.projects;
    const before = this.roots;
    this.roots = merge(before, this.draw(this.projects, Date.now()), this.pending);
    if (idsOf(before) !== idsOf(this.roots))
      Object.assign(this.pending, { haveRootsChanged: true, isStateChange: true });

    // A change to a clock or a count waits for the next second, so that it does not delay a change of state.
    const waitMs = this.refreshedAt + (this.pending.isStateChange ? quietMs : clockMs) - performance.now();
    if (waitMs > 0) {
      this.timer = setTimeout(() => this.redraw(), waitMs);
      return;
    }
    this.refresh();

    const message = all.flatMap(({ notices }) => notices.map(plainText)).join("\n");
    if (message !== (this.view.message ?? "")) this.view.message = message || undefined;

    const hasClock = all.some(({ runs }) =>
      runs.some(({ children }) => children.some(({ state }) => !hasEnded(state))),
    );
    if (hasClock) this.timer = setTimeout(() => this.redraw(), clockMs);
  }

  private refresh(): void {
    const { haveRootsChanged, stale, newParents } = this.pending;
    if (!haveRootsChanged && stale.size === 0) return;

    this.pending = noDifferences();
    this.refreshedAt = performance.now();
    this.changed.fire(haveRootsChanged ? undefined : [...stale]);
    for (const row of newParents) void this.expand(row);
  }

  /** Expands a row, with retries. VS Code leaves a former leaf collapsed, and drops a reveal during a refresh. */
  private async expand(row: Row): Promise<void> {
    this.toExpand.add(row);
    for (let tries = 0; tries < 5 && this.toExpand.has(row) && this.view.visible; tries++) {
      // The reveal fails if the row has been removed, and then there is nothing to expand.
      await this.view.reveal(row, { select: false, expand: true }).then(undefined, () => {});
      await sleep(quietMs * 2 ** tries);
    }
    this.toExpand.delete(row);
  }
}

function idsOf(rows: Row[] = []): string {
  return rows.map(({ id }) => id).join("\n");
}

/** Returns a text that changes with a row's icon, actions or children, but not with a clock or a count. */
function stateSignature({ icon, traits, children }: Row): string {
  return JSON.stringify([icon, traits, children && idsOf(children)]);
}

/** Returns a text that changes with any field of a row. */
function fullSignature({ children, ...row }: Row): string {
  return JSON.stringify([row, children && idsOf(children)]);
}

interface Differences {
  /** True if the list of top rows has changed. The whole tree is then refreshed. */
  haveRootsChanged: boolean;
  /** True if the icon, the actions or the children of a row have changed. */
  isStateChange: boolean;
  stale: Set<Row>;
  /** Rows that have just got their first children and should be expanded. */
  newParents: Row[];
}

function noDifferences(): Differences {
  return { haveRootsChanged: false, isStateChange: false, stale: new Set(), newParents: [] };
}

/** Copies the new content into the old row objects, because VS Code identifies a row by its object. */
function merge(before: Row[], after: Row[], found: Differences): Row[] {
  const known = new Map(before.map((row) => [row.id, row]));

  return after.map((row) => {
    const old = known.get(row.id);
    if (!old) return row;

    if (fullSignature(old) !== fullSignature(row)) found.stale.add(old);
    found.isStateChange ||= stateSignature(old) !== stateSignature(row);
    if (row.isExpanded && row.children && !old.children) found.newParents.push(old);
    return Object.assign(old, row, {
      children: row.children && merge(old.children ?? [], row.children, found),
    });
  });
}

export const stateIcons: Record<ChildStatus, Icon> = {
  pending: ["circle-large-outline", "testing.iconUnset"],
  running: ["loading~spin"],
  paused: ["debug-pause", "testing.iconQueued"],
  complete: ["pass", "testing.iconPassed"],
  failed: ["error", "testing.iconFailed"],
  stopped: ["circle-slash", "testing.iconSkipped"],
};

export const warningIcon: Icon = ["warning", "list.warningForeground"];
