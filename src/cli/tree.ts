import { styleText } from "node:util";
import type { ChildStatus, ChildView, RunView } from "../protocol/runs.ts";
import {
  childTitle,
  describeChild,
  describeHandoff,
  describeRun,
  joinFacts,
  oneLine,
} from "../protocol/wording.ts";

type Style = Parameters<typeof styleText>[0];

const marks: Record<ChildStatus, [string, Style]> = {
  pending: ["○", "dim"],
  running: ["●", "cyan"],
  paused: ["‖", "yellow"],
  complete: ["✓", "green"],
  failed: ["✗", "red"],
  stopped: ["■", "dim"],
};

/** Draws rows that fit a terminal, coloured unless it or `NO_COLOR` says otherwise. */
export class TreeDrawing {
  private readonly stream: NodeJS.WriteStream;

  constructor(stream: NodeJS.WriteStream) {
    this.stream = stream;
  }

  runRow(run: RunView, now = Date.now()): string {
    return this.row("", run.state, `${run.id}  ${oneLine(run.name, 60)}`, describeRun(run, now));
  }

  /** With more children than rows, those at work are shown first. */
  tree(run: RunView, mostRows = Infinity, now = Date.now()): string[] {
    const urgency: ChildStatus[] = ["paused", "running", "failed", "pending", "stopped", "complete"];
    const fits = run.children.length < mostRows;
    const byUrgency = run.children.toSorted((a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state));
    const shown = fits ? run.children : byUrgency.slice(0, Math.max(1, mostRows - 2));
    const width = Math.max(...shown.map((child) => childTitle(child).length));

    const rows = shown.map((child, index) => {
      const branch = fits && index === shown.length - 1 ? "└─ " : "├─ ";
      return this.row(branch, child.state, childTitle(child).padEnd(width), childFacts(child, now));
    });
    return [
      this.runRow(run, now),
      ...rows,
      ...(fits ? [] : [`└─ … ${run.children.length - shown.length} more`]),
    ];
  }

  private row(branch: string, state: ChildStatus, title: string, facts: string): string {
    const { stream } = this;
    const [mark, style] = marks[state];
    const room = (stream.columns || 1000) - branch.length - title.length - 5;

    const paint = (format: Style, text: string): string => styleText(format, text, { stream });
    return `${paint("dim", branch)}${paint(style, mark)} ${title}  ${paint("dim", oneLine(facts, Math.max(10, room)))}`;
  }
}

function childFacts(child: ChildView, now: number): string {
  const { handoff } = child;
  return joinFacts(
    // Commands take the key.
    child.label && child.key,
    handoff && handoff.state !== "pending" && describeHandoff(handoff),
    describeChild(child, now),
  );
}
