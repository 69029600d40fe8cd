import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { questionsIn } from "../../api/questions.ts";
import { hasSettled } from "../../api/runs.ts";
import { oneLine } from "../../base/text.ts";
import type { Tone } from "../../format/tree.ts";
import { treesOf } from "../../tools/waiting.ts";
import type { Delegation } from "./delegation.ts";

/** pi shows at most this many rows of a widget. */
const mostRows = 10;
const clockMs = 1000;

const colours: Record<Tone, ThemeColor> = {
  dim: "dim",
  pending: "dim",
  running: "accent",
  paused: "warning",
  complete: "success",
  failed: "error",
  stopped: "dim",
};

/** Keeps a tree of the session's live runs above pi's editor. */
export function showWidget(delegation: Delegation): void {
  const { context, inbox } = delegation;
  if (!context.hasUI) return;

  let shown = "";
  let clock: NodeJS.Timeout | undefined;

  const draw = (): void => {
    clearTimeout(clock);
    if (delegation.isClosed) return;

    const rows = rowsOf(delegation);
    if (rows.join("\n") !== shown) context.ui.setWidget("pi-lanes", rows.length > 0 ? rows : undefined);
    shown = rows.join("\n");
    if (shown) clock = setTimeout(draw, clockMs).unref();
  };
  inbox.onChange(draw);
}

function rowsOf(delegation: Delegation): string[] {
  const { context, registry, watcher } = delegation;
  const columns = (process.stdout.columns || 100) - 2;
  const paint = (tone: Tone, text: string): string =>
    context.mode === "tui" ? context.ui.theme.fg(colours[tone], text) : text;

  const views = [...watcher.views.values()];
  const questions = views.flatMap(questionsIn).map(({ key, message }) => `? ${key} asks: ${message}`);
  const warnings = [...(watcher.hostError ? [watcher.hostError] : []), ...questions].slice(0, 2);

  const live = views
    .filter((view) => registry.open.includes(view.id) && !hasSettled(view))
    .map(({ id }) => id);
  return [
    ...treesOf(delegation, live, mostRows - warnings.length, { columns, paint }),
    ...warnings.map((text) => paint("paused", oneLine(text, columns))),
  ];
}
