import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Steer } from "../../protocol/bridge.ts";
import { steerType, type TranscriptEntry } from "../../protocol/transcript.ts";

/** The session file says which steers a child has had, so none reaches it twice, whatever dies. */
export function consumedSteers(entries: TranscriptEntry[]): string[] {
  return entries.flatMap(({ customType, details }) => (customType === steerType && details?.id) || []);
}

/** The steers that a child has yet to consume. */
export class Steers {
  private due: Steer[] = [];
  /** Those that are in pi's queue. */
  private readonly sent = new Set<string>();

  get isEmpty(): boolean {
    return this.due.length === 0;
  }

  get hasUnsent(): boolean {
    return this.due.some(({ id }) => !this.sent.has(id));
  }

  /** Takes the host's list, if there is a new one, less those that the session holds. */
  update(entries: TranscriptEntry[], steers = this.due): void {
    const consumed = new Set(consumedSteers(entries));
    this.due = steers.filter(({ id }) => !consumed.has(id));
  }

  /** An idle pi takes only one, and the rest once that has started its turn. */
  send(pi: ExtensionAPI, isInTurn: boolean): void {
    const unsent = this.due.filter(({ id }) => !this.sent.has(id));

    for (const { id, message, mode } of isInTurn ? unsent : unsent.slice(0, this.sent.size > 0 ? 0 : 1)) {
      this.sent.add(id);
      pi.sendMessage(
        { customType: steerType, content: message, display: true, details: { id } },
        { deliverAs: mode === "follow_up" ? "followUp" : "steer", triggerTurn: true },
      );
    }
  }

  /** To be called when pi has settled. Esc empties its queue, and what was in it must be sent again. */
  forgetQueue(): void {
    this.sent.clear();
  }
}
