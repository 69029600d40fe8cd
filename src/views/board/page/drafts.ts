import type { Place } from "../messages.ts";
import { idOf, keep, kept } from "./editor.ts";

// What the person has written on the board. It goes only when it has been taken.

/** For each field: what was typed, and then the options that were chosen. */
export type Draft = string[][];

/** What is on its way to each child. */
const sent = new Map<string, { name: string; draft: Draft }>();

export function draftName(child: Place, question?: string): string {
  return question ? `${idOf(child)}?${question}` : idOf(child);
}

export function readDraft(name: string): Draft {
  return kept().drafts?.[name] ?? [];
}

export function writeDraft(name: string, draft: Draft): void {
  const { [name]: _, ...others } = kept().drafts ?? {};
  keep({ drafts: draft.length > 0 ? { ...others, [name]: draft } : others });
}

export function noteSent(child: Place, name: string): void {
  sent.set(idOf(child), { name, draft: readDraft(name) });
  writeDraft(name, []);
}

/** What was refused comes back, whichever child is selected by now. */
export function noteReceipt(child: Place, isTaken: boolean): void {
  const refused = isTaken ? undefined : sent.get(idOf(child));
  sent.delete(idOf(child));
  if (refused) putBack(refused.name, refused.draft);
}

/** An answer whose question somebody else has settled may still be worth saying. */
export function keepUnsentAnswers(child: Place): void {
  for (const [name, draft] of Object.entries(kept().drafts ?? {})) {
    if (!name.startsWith(`${idOf(child)}?`)) continue;
    writeDraft(name, []);
    putBack(idOf(child), [[draft.map(([typed]) => typed).join("\n")]]);
  }
}

/** Before whatever has been typed since. */
function putBack(name: string, draft: Draft): void {
  const since = readDraft(name);
  writeDraft(
    name,
    draft.map(([typed, ...chosen], index) => [[typed, since[index]?.[0]].join("\n").trim(), ...chosen]),
  );
}
