import type { ChildStatus, ChildView, RunView } from "../api/runs.ts";
import { joinFacts, oneLine } from "../base/text.ts";
import { childTitle, describeChild, describeHandoff, describeOrigin, describeRun, runTitle } from "./runs.ts";

export type Tone = ChildStatus | "dim";

/** Where a tree is drawn: a terminal, pi's screen, or a tool's result. */
export interface Canvas {
  columns?: number;
  paint?: (tone: Tone, text: string) => string;
}

interface Line {
  branch: string;
  state: ChildStatus;
  title: string;
  facts: string;
}

export const marks: Record<ChildStatus, string> = {
  pending: "○",
  running: "●",
  paused: "‖",
  complete: "✓",
  failed: "✗",
  stopped: "■",
};

const urgency: ChildStatus[] = ["paused", "running", "failed", "pending", "stopped", "complete"];

export function drawRun(run: RunView, canvas: Canvas): string {
  const { facts, ...line } = runLine(run, "");
  const title = `${run.id}  ${runTitle(run)}`;
  return draw({ ...line, title, facts: joinFacts(facts, describeOrigin(run)) }, canvas);
}

/** Draws a run, its children, and the `nested` runs that they started. If rows are short, active children stay. */
export function drawTree(run: RunView, nested: RunView[], canvas: Canvas, mostRows = Infinity): string[] {
  const lines = childLines(
    run,
    Map.groupBy(nested, ({ parent }) => `${parent?.run}/${parent?.key}`),
    "",
  );
  if (lines.length < mostRows) return [runLine(run, ""), ...lines].map((line) => draw(line, canvas));

  const byUrgency = lines.toSorted((a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state));
  const kept = new Set(byUrgency.slice(0, Math.max(1, mostRows - 2)));
  const shown = [runLine(run, ""), ...lines.filter((line) => kept.has(line))];
  return [...shown.map((line) => draw(line, canvas)), `… ${lines.length - kept.size} more`];
}

function runLine(run: RunView, branch: string): Line {
  const title = `${run.id}  ${oneLine(run.name, 60)}`;
  return { branch, state: run.state, title, facts: describeRun(run, Date.now()) };
}

function childLines(run: RunView, byParent: Map<string, RunView[]>, indent: string): Line[] {
  const width = run.children.reduce((most, child) => Math.max(most, childTitle(child).length), 0);

  return branches(run.children, indent, (child, branch, within) => [
    {
      branch,
      state: child.verdict === "blocked" ? "failed" : child.state,
      title: childTitle(child).padEnd(width),
      facts: childFacts(child),
    },
    ...branches(byParent.get(`${run.id}/${child.key}`) ?? [], within, (nested, twig, inner) => [
      runLine(nested, twig),
      ...childLines(nested, byParent, inner),
    ]),
  ]);
}

function branches<Item>(
  items: Item[],
  indent: string,
  linesOf: (item: Item, branch: string, within: string) => Line[],
): Line[] {
  return items.flatMap((item, index) =>
    index < items.length - 1
      ? linesOf(item, `${indent}├─ `, `${indent}│  `)
      : linesOf(item, `${indent}└─ `, `${indent}   `),
  );
}

function draw(
  { branch, state, title, facts }: Line,
  { columns = 1000, paint = (_, text) => text }: Canvas,
): string {
  const room = Math.max(10, columns - branch.length - title.length - 5);
  return `${paint("dim", branch)}${paint(state, marks[state])} ${title}  ${paint("dim", oneLine(facts, room))}`;
}

function childFacts(child: ChildView): string {
  const { handoff } = child;
  return joinFacts(
    // Commands need the key, so it is shown even if the child has a label.
    child.label && child.key,
    handoff && handoff.state !== "pending" && describeHandoff(handoff),
    describeChild(child, Date.now()),
  );
}
