/** Tracks whether a child does nothing but wait for others. It gives up its slot meanwhile. */
export class Waiting {
  /** The number of waiting tool calls. An aborted call still counts, because a closed terminal may have aborted it. */
  private calls = 0;
  private isBetweenTurns = false;
  private readonly onChange: () => void;

  constructor(onChange: () => void) {
    this.onChange = onChange;
  }

  get isAwaiting(): boolean {
    return this.calls > 0 || this.isBetweenTurns;
  }

  /** Runs a tool's wait, which resolves to `false` if it is aborted. */
  async inCall(wait: () => Promise<boolean>): Promise<boolean> {
    this.calls++;
    this.onChange();
    if (!(await wait())) return false;

    this.calls--;
    this.onChange();
    return true;
  }

  /** Records that the child's turn has ended while its own runs are still running. */
  betweenTurns(): void {
    if (this.isBetweenTurns) return;
    this.isBetweenTurns = true;
    this.onChange();
  }

  /** Ends all waits. Returns whether the child was waiting. */
  end(): boolean {
    const wasAwaiting = this.isAwaiting;
    this.calls = 0;
    this.isBetweenTurns = false;
    return wasAwaiting;
  }
}
