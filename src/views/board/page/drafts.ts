import type { Place } from "../messages.ts";
import { idOf, savedState, saveState } from "./editor.ts";

// Keeps what the user has typed on the board. A draft is lost only once the child has accepted it.

/** For each field: the typed text, and then the chosen options. */
export type Draft = string[][];

/** For each child, the message that was sent and has no receipt yet. */
const sent = new Map<string, { name: string; draft: Draft }>();

export function draftName(child: Place, question?: string): string {
  return question ? `${idOf(child)}?${question}` : idOf(child);
}

export function readDraft(name: string): Draft {
  return savedState().drafts?.[name] ?? [];
}

export function writeDraft(name: string, draft: Draft): void {
  const { [name]: _, ...others } = savedState().drafts ?? {};
  saveState({ drafts: draft.length > 0 ? { ...others, [name]: draft } : others });
}

export function noteSent(child: Place, name: string): void {
  sent.set(idOf(child), { name, draft: readDraft(name) });
  writeDraft(name, []);
}

/** Restores the draft of a refused message, even if another child is selected by now. */
export function noteReceipt(child: Place, isAccepted: boolean): void {
  const refused = isAccepted ? undefined : sent.get(idOf(child));
  sent.delete(idOf(child));
  if (refused) restoreDraft(refused.name, refused.draft);
}

/** Moves unsent answers into the child's message box, because somebody else has answered those questions. */
export function keepUnsentAnswers(child: Place): void {
  for (const [name, draft] of Object.entries(savedState().drafts ?? {})) {
    if (!name.startsWith(`${idOf(child)}?`)) continue;
    writeDraft(name, []);
    restoreDraft(idOf(child), [[draft.map(([typed]) => typed).join("\n")]]);
  }
}

/** Inserts the draft before any text that the user has typed since. */
function restoreDraft(name: string, draft: Draft): void {
  const since = readDraft(name);
  writeDraft(
    name,
    draft.map(([typed, ...chosen], index) => [[typed, since[index]?.[0]].join("\n").trim(), ...chosen]),
  );
}
