import { setTimeout as sleep } from "node:timers/promises";
import type { RunView } from "../../api/runs.ts";
import { limits } from "../../base/limits.ts";
import { drawTree } from "../../format/tree.ts";
import { type Choice, outlivesAbortMs } from "../inbox.ts";
import type { Delegation } from "./delegation.ts";

/** What a tool answers, and the ids of the letters that this takes the place of. */
export interface Reply {
  text: string;
  letters?: string[];
}

/** A tool call under way. */
export interface Turn {
  signal?: AbortSignal;
  /** Shows the live card. */
  update?: (text: string) => void;
}

const defaultPatienceMs = 30 * 60 * 1000;
const cardEveryMs = 500;
const cardRows = 16;

/** The letters that are due from these runs, as a tool's result. */
export function lettersFrom({ inbox }: Delegation, runs: string[]): Required<Reply> {
  const letters = inbox.take((_, source) => runs.includes(source));
  const starts = runs.map((run) => `${run}.started`);

  return {
    text: letters
      .filter(({ id }) => !starts.includes(id))
      .map(({ text }) => text)
      .join("\n\n"),
    letters: [...new Set([...starts, ...letters.map(({ id }) => id)])],
  };
}

/** Blocks a tool until one of the runs has news for the model. Gives `undefined` if it is aborted. */
export async function awaitNews(
  delegation: Delegation,
  runs: string[],
  { signal, update }: Turn,
  patienceMs = defaultPatienceMs,
): Promise<Reply | undefined> {
  const { inbox, following, footing } = delegation;
  const isTheirs: Choice = (_, source) => runs.includes(source);

  let isLate = false;
  const patience = setTimeout(
    () => {
      isLate = true;
      inbox.changed();
    },
    Math.min(patienceMs, limits.timerMs),
  );
  const draw = (): void => update?.(treesOf(delegation, runs, cardRows).join("\n"));
  const card = update && setInterval(draw, cardEveryMs);
  draw();

  const isOver = (): boolean =>
    isLate ||
    inbox.hasWaking(isTheirs) ||
    following.hasUnreadQuestion ||
    following.trouble !== undefined ||
    !runs.some((run) => following.awaits(run));
  const wasWaitedOut = await footing.awaiting(() => inbox.until(isOver, signal));
  clearTimeout(patience);
  clearInterval(card);
  if (!wasWaitedOut) return undefined;

  const { text, letters } = lettersFrom(delegation, runs);
  const live = runs.filter((run) => !following.hasSettled(run));
  const rest =
    live.length > 0 &&
    `Still at work, in the background: ${live.join(", ")}. The result will come to you as a message.`;
  return { text: [text, following.trouble, rest].filter(Boolean).join("\n\n"), letters };
}

/** Esc stops the run that the person was waiting for. A hang-up, which looks the same at first, leaves it at work. */
export async function stopIfEscaped(delegation: Delegation, run: string): Promise<void> {
  const { pi } = delegation;
  let isDetour = false;
  const note = (): undefined => {
    isDetour = true;
  };
  // These abort the turn too.
  const stops = [
    pi.on("session_before_compact", note),
    pi.on("session_compact_failed", note),
    pi.on("session_before_tree", note),
  ];

  await sleep(outlivesAbortMs);
  if (delegation.isClosed) return;
  for (const stop of stops) stop();
  if (isDetour) return;

  delegation.following.hush(run);
  await delegation.ask("run.stop", { run });
}

/** The runs, as far as they are known, sharing the rows between them. */
export function treesOf(
  { following: { views } }: Delegation,
  runs: string[],
  mostRows: number,
  canvas: Parameters<typeof drawTree>[2] = {},
): string[] {
  const known = runs.flatMap((id): RunView | [] => views.get(id) ?? []);
  const shown = known.slice(-Math.floor(mostRows / 3));
  const hidden = known.length - shown.length;

  const rows = Math.floor((mostRows - Math.sign(hidden)) / shown.length);
  const trees = shown.flatMap((run) => drawTree(run, [...views.values()], canvas, rows));
  return hidden > 0 ? [...trees, `… ${hidden} more`] : trees;
}
