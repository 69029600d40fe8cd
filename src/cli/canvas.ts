import { styleText } from "node:util";
import type { Canvas, Tone } from "../format/tree.ts";

const styles: Record<Tone, Parameters<typeof styleText>[0]> = {
  dim: "dim",
  pending: "dim",
  running: "cyan",
  paused: "yellow",
  complete: "green",
  failed: "red",
  stopped: "dim",
};

/** Rows fit the terminal, and are coloured unless it or `NO_COLOR` says otherwise. */
export function canvasOf(stream: NodeJS.WriteStream): Canvas {
  return {
    columns: stream.columns || undefined,
    paint: (tone, text) => styleText(styles[tone], text, { stream }),
  };
}
