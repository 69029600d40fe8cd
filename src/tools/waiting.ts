import type { RunView } from "../api/runs.ts";
import { limits } from "../base/limits.ts";
import { drawTree } from "../format/tree.ts";
import type { Caller, MessageFilter, ToolReply, Turn } from "./caller.ts";

const defaultWaitMs = 30 * 60 * 1000;
const cardEveryMs = 500;
const cardRows = 16;

/** Takes the pending messages of these runs, and returns them as a tool's result. */
export function messagesFrom({ inbox }: Caller, runs: string[]): Required<ToolReply> {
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

/** Waits until one of the runs has a notification for the model. Resolves to `undefined` if the wait is aborted. */
export async function awaitNotifications(
  caller: Caller,
  runs: string[],
  { signal, update }: Turn,
  waitMs = defaultWaitMs,
): Promise<ToolReply | undefined> {
  const { inbox, watcher, leadContext } = caller;
  const isFromRuns: MessageFilter = (_, source) => runs.includes(source);

  let isLate = false;
  const giveUp = (): void => {
    isLate = true;
    inbox.changed();
  };
  const timeout = setTimeout(giveUp, Math.min(waitMs, limits.timerMs));
  const draw = (): void => update?.(treesOf(caller, runs, cardRows).join("\n"));
  const card = update && setInterval(draw, cardEveryMs);
  draw();

  const isOver = (): boolean =>
    isLate ||
    inbox.hasWakingMessage(isFromRuns) ||
    watcher.hasUnreadQuestion ||
    watcher.hostError !== undefined ||
    !runs.some((run) => watcher.awaits(run));
  const wasCompleted = await leadContext.wrapWait(() => inbox.until(isOver, signal));
  clearTimeout(timeout);
  clearInterval(card);
  if (!wasCompleted) return undefined;

  const { text, messages } = messagesFrom(caller, runs);
  const live = runs.filter((run) => !watcher.hasSettled(run));
  const rest =
    live.length > 0 &&
    `Still running in the background: ${live.join(", ")}. The result will come to you as a message.`;
  return { text: [text, watcher.hostError, rest].filter(Boolean).join("\n\n"), messages };
}

/** Draws the runs that the watcher knows, and divides the available rows among them. */
export function treesOf(
  { watcher: { views } }: Caller,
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
