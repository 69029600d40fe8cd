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

/** Returns a canvas as wide as the terminal. It uses colour unless the terminal or `NO_COLOR` rules that out. */
export function canvasOf(stream: NodeJS.WriteStream): Canvas {
  return {
    columns: stream.columns || undefined,
    paint: (tone, text) => styleText(styles[tone], text, { stream }),
  };
}
