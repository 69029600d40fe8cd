import { setTimeout as sleep } from "node:timers/promises";
import { oneLine } from "../../../../base/text.ts";
import { identify, liveness } from "../../../../platform/processes.ts";
import { lookEveryMs, looksBeforePause } from "../../../domain/child-decision.ts";
import { type Attempt, currentAttempt } from "../../../domain/state.ts";
import type { PaneWatch, WatchedChild } from "../../../ports/terminal.ts";
import type { Pause } from "../../../storage/schemas/entries.ts";
import { decideRestore, type PaneState } from "./pane-decision.ts";
import type { HerdrTerminal } from "./terminal.ts";

const firstLookMs = 250;
const secondLookMs = 1000;
/** How long a child waits for Herdr to come back before it continues on another backend. */
const restartMs = 10_000;
const closesWithinMs = 5000;
const mostCloses = 3;

type AttemptInPane = Attempt & Required<Pick<Attempt, "pane">>;

/** Watches the Herdr panes that a child has had until each is gone, and closes a pane that Herdr has restored. */
export class HerdrPaneWatch implements PaneWatch {
  hold: "looking" | Pause | undefined;
  isAboutToClose = false;
  private readonly herdr: HerdrTerminal;
  private readonly subject: WatchedChild;
  private readonly closing: AbortSignal;
  private readonly suspects = new Map<Attempt, { pid: number; at: number }>();
  /** The state of the child and the servers at the last check. A change resets `situationAt` and `looks`. */
  private situation = "";
  private situationAt = 0;
  private serverlessSince: number | undefined;
  private looks = 0;
  private closes = 0;
  private timer: NodeJS.Timeout | undefined;
  private isDue = false;

  constructor(herdr: HerdrTerminal, subject: WatchedChild, closing: AbortSignal) {
    this.herdr = herdr;
    this.subject = subject;
    this.closing = closing;
  }

  async look(): Promise<void> {
    const { child } = this.subject;
    const attempts = child.attempts.filter((attempt): attempt is AttemptInPane => attempt.pane !== undefined);
    const epochs = attempts.map(({ pane }) => this.herdr.server(pane.socket).epoch);
    const situation = [
      child.attempts.length,
      child.prompt.number,
      currentAttempt(child)?.number,
      epochs,
    ].join();

    if (situation !== this.situation) Object.assign(this, { situationAt: performance.now(), looks: 0 });
    else if (!this.isDue) return;

    clearTimeout(this.timer);
    const found: [AttemptInPane, PaneState["is"]][] = [];
    for (const attempt of attempts) found.push([attempt, await this.lookAt(attempt)]);
    Object.assign(this, { situation, isDue: false, looks: this.looks + 1 });

    const states = found.map(([, state]) => state);
    this.serverlessSince = states.includes("serverless")
      ? (this.serverlessSince ?? performance.now())
      : undefined;
    const isRecent = performance.now() - this.situationAt < restartMs;
    this.isAboutToClose =
      isRecent && states.some((state) => ["suspect", "unclosed", "unknown"].includes(state));

    const holds = found.map(([{ pane }, state]) => this.holdFor(pane?.id, state));
    this.hold = holds.find((hold) => hold === "looking") ?? holds.find(Boolean);
    if (states.some((state) => state !== "gone" && state !== "ours")) this.lookAgain();
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private holdFor(id: string | undefined, state: PaneState["is"]): PaneWatch["hold"] {
    if (state === "gone" || state === "other" || state === "ours") return undefined;
    if (state === "serverless") return this.graceLeftMs() > 0 ? "looking" : undefined;
    if (this.looks < looksBeforePause) return "looking";

    const message = `Pane ${oneLine(id ?? "", 40)} in Herdr may hold a pi on this child's session, ${this.subject.sessionFile}. Close that pane, or end Herdr if it hangs. The child then continues by itself. To keep that pi instead, stop the child.`;
    return { cause: "pane", message };
  }

  private graceLeftMs(): number {
    return (this.serverlessSince ?? -Infinity) + restartMs - performance.now();
  }

  private lookAgain(): void {
    const graceEndsInMs = this.graceLeftMs() > 0 ? this.graceLeftMs() + 1 : Infinity;
    const backedOff = Math.min(firstLookMs * 2 ** (this.looks - 1), lookEveryMs, graceEndsInMs);
    const delayMs = this.suspects.size > 0 && this.closes < mostCloses ? secondLookMs : backedOff;
    this.timer = setTimeout(() => {
      this.isDue = true;
      this.subject.wake();
    }, delayMs).unref();
  }

  private async lookAt(attempt: AttemptInPane): Promise<PaneState["is"]> {
    const { record, child } = this.subject;
    const address = { key: child.plan.key, attempt: attempt.number };
    const state = await this.readState(attempt);
    if (state.is !== "suspect") this.suspects.delete(attempt);

    switch (state.is) {
      case "gone":
        // While the attempt is open, its pane is still needed to find out how the attempt ended.
        if (attempt.isOver) record({ type: "pane.gone", ...address });
        break;
      case "ours":
        if (state.terminal !== attempt.pane.terminal)
          record({ type: "pane.seen", ...address, pane: { ...attempt.pane, terminal: state.terminal } });
        break;
      case "suspect":
        if (this.suspects.get(attempt)?.pid !== state.pid)
          this.suspects.set(attempt, { pid: state.pid, at: performance.now() });
        break;
      case "unclosed":
        record({ type: "pane.spared", ...address });
        break;
      case "restored":
        return this.closePane(attempt, state.pid);
    }
    return state.is;
  }

  private async readState(attempt: AttemptInPane): Promise<PaneState> {
    const { pane, redeemed } = attempt;
    const own = redeemed && (await liveness(redeemed.process)) !== "dead" ? redeemed.process : undefined;
    const suspect = this.suspects.get(attempt);

    return decideRestore({
      sessionFile: this.subject.sessionFile,
      terminal: pane.terminal,
      ownPid: own?.pid,
      suspect: suspect && performance.now() - suspect.at > secondLookMs / 2 ? suspect.pid : undefined,
      closing: pane.closing && { hasExited: (await liveness(pane.closing)) === "dead" },
      sighting: await this.herdr.sight(pane),
    });
  }

  private async closePane(attempt: AttemptInPane, pid: number): Promise<PaneState["is"]> {
    const { record, child } = this.subject;
    const process = await identify(pid);
    if (!process || !attempt.isOver || this.closes >= mostCloses) return "unknown";

    this.closes++;
    record({ type: "pane.closing", key: child.plan.key, attempt: attempt.number, process });
    await this.herdr.close(attempt.pane);

    const deadline = performance.now() + closesWithinMs;
    while ((await this.readState(attempt)).is !== "gone" && performance.now() < deadline)
      await sleep(100, undefined, { signal: this.closing });
    return this.lookAt(attempt);
  }
}
