import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Link } from "./link.ts";

/** A child that waits for others gives up its slot, and makes no further request until it has one again. */
export class Waiting {
  /** How many of its tool calls wait. One that was aborted still counts, since a hang-up may have done that. */
  private calls = 0;
  private isBetweenTurns = false;
  private needsSlot = false;
  private readonly link: Link;
  private readonly onChange: () => void;

  constructor(link: Link, onChange: () => void) {
    this.link = link;
    this.onChange = onChange;
  }

  get isAwaiting(): boolean {
    return this.calls > 0 || this.isBetweenTurns;
  }

  attach(pi: ExtensionAPI): void {
    pi.on("before_provider_request", async (_event, { signal, ui }) => {
      if (!this.needsSlot || signal?.aborted) return;

      ui.setStatus("pi-lanes-slot", "It waits for another child to finish.");
      const aborted = new Promise((resolve) => signal?.addEventListener("abort", resolve, { once: true }));
      await Promise.race([this.link.proceed(), aborted]);
      ui.setStatus("pi-lanes-slot", undefined);
      if (signal?.aborted) return;

      this.needsSlot = false;
      this.onChange();
    });
  }

  /** For a tool. The wait resolves to `false` if it is aborted. */
  async inCall(wait: () => Promise<boolean>): Promise<boolean> {
    this.calls++;
    this.needsSlot = true;
    this.onChange();
    if (!(await wait())) return false;

    this.calls--;
    this.onChange();
    return true;
  }

  /** Its turn is over, and its own runs are not. */
  betweenTurns(): void {
    if (this.isBetweenTurns) return;
    this.isBetweenTurns = true;
    this.needsSlot = true;
    this.onChange();
  }

  /** Returns whether it was waiting. */
  end(): boolean {
    const wasAwaiting = this.isAwaiting;
    this.calls = 0;
    this.isBetweenTurns = false;
    return wasAwaiting;
  }
}
