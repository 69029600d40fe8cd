/** Tracks whether a child does nothing but wait for others. It gives up its slot meanwhile. */
export class Waiting {
  /** How many of its tool calls wait. One that was aborted still counts, since a hang-up may have done that. */
  private calls = 0;
  private isBetweenTurns = false;
  private readonly onChange: () => void;

  constructor(onChange: () => void) {
    this.onChange = onChange;
  }

  get isAwaiting(): boolean {
    return this.calls > 0 || this.isBetweenTurns;
  }

  /** For a tool. The wait resolves to `false` if it is aborted. */
  async inCall(wait: () => Promise<boolean>): Promise<boolean> {
    this.calls++;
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
