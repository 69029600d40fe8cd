import type { Problem } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import type { ScriptCall } from "../ports/script-engine.ts";
import type { Reply } from "../storage/schemas/entries.ts";

/** Limits the calls that a script can repeat without waiting for a child, because each one takes room in the journal. */
export class Quota {
  private refusals = 0;
  private lastRefusal = "";
  private requests = 0;
  private characters = 0;

  /** Counts the calls, and returns a problem if they exceed a limit. */
  count(calls: ScriptCall[]): Problem | undefined {
    const requests = calls.filter(({ type }) => type !== "launch");
    this.requests += requests.length;
    for (const request of requests) this.characters += JSON.stringify(request).length;

    if (this.refusals >= limits.refusals && calls.length > requests.length)
      return {
        code: "limit",
        message: `The script has had ${limits.refusals} launches refused. The last: ${this.lastRefusal}`,
      };
    if (this.requests <= limits.requests && this.characters <= limits.requestCharacters) return undefined;

    const message =
      "The script is over its limit of 10,000 calls, or 64 MiB, of runs.steer, runs.status and state. Await a child instead of polling its status.";
    return { code: "limit", message };
  }

  countReply(call: ScriptCall | undefined, reply: Reply): void {
    if (call?.type === "launch") {
      this.refusals++;
      this.lastRefusal = reply.problem?.message ?? "";
    } else {
      this.characters += JSON.stringify(reply).length;
    }
  }
}
