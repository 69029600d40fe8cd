import { setTimeout as sleep } from "node:timers/promises";
import type { RunView } from "../../api/runs.ts";
import { limits } from "../../base/limits.ts";
import { drawTree } from "../../format/tree.ts";
import { type Choice, outlivesAbortMs } from "../inbox.ts";
import type { Delegation } from "./delegation.ts";

/** What a tool answers, and the ids of the letters that this takes the place of. */
export interface ToolReply {
  text: string;
  messages?: string[];
}

/** A tool call under way. */
export interface Turn {
  signal?: AbortSignal;
  /** Shows the live card. */
  update?: (text: string) => void;
}

const defaultWaitMs = 30 * 60 * 1000;
const cardEveryMs = 500;
const cardRows = 16;

/** The letters that are due from these runs, as a tool's result. */
export function messagesFrom({ inbox }: Delegation, runs: string[]): Required<ToolReply> {
  const messages = inbox.take((_, source) => runs.includes(source));
  const starts = runs.map((run) => `${run}.started`);

  return {
    text: messages
      .filter(({ id }) => !starts.includes(id))
      .map(({ text }) => text)
      .join("\n\n"),
    messages: [...new Set([...starts, ...messages.map(({ id }) => id)])],
  };
}

/** Blocks a tool until one of the runs has news for the model. Gives `undefined` if it is aborted. */
export async function awaitNotifications(
  delegation: Delegation,
  runs: string[],
  { signal, update }: Turn,
  waitMs = defaultWaitMs,
): Promise<ToolReply | undefined> {
  const { inbox, watcher, leadContext } = delegation;
  const isTheirs: Choice = (_, source) => runs.includes(source);

  let isLate = false;
  const timeout = setTimeout(
    () => {
      isLate = true;
      inbox.changed();
    },
    Math.min(waitMs, limits.timerMs),
  );
  const draw = (): void => update?.(treesOf(delegation, runs, cardRows).join("\n"));
  const card = update && setInterval(draw, cardEveryMs);
  draw();

  const isOver = (): boolean =>
    isLate ||
    inbox.hasWaking(isTheirs) ||
    watcher.hasUnreadQuestion ||
    watcher.trouble !== undefined ||
    !runs.some((run) => watcher.awaits(run));
  const wasWaitedOut = await leadContext.awaiting(() => inbox.until(isOver, signal));
  clearTimeout(timeout);
  clearInterval(card);
  if (!wasWaitedOut) return undefined;

  const { text, messages } = messagesFrom(delegation, runs);
  const live = runs.filter((run) => !watcher.hasSettled(run));
  const rest =
    live.length > 0 &&
    `Still at work, in the background: ${live.join(", ")}. The result will come to you as a message.`;
  return { text: [text, watcher.trouble, rest].filter(Boolean).join("\n\n"), messages };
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

  delegation.watcher.mute(run);
  await delegation.ask("run.stop", { run });
}

/** The runs, as far as they are known, sharing the rows between them. */
export function treesOf(
  { watcher: { views } }: Delegation,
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
