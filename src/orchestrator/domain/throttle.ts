// Decides which children may send a request to a provider that has been failing. After each refusal one child probes,
// and each accepted request lets two more follow. It lives in memory: a new host starts again with one probe.

const firstDelayMs = 1000;
const longestDelayMs = 30_000;
/** A long reset time may be about one key or one model, so other runs and models wait for no longer than this. */
const sharedDelayMs = 2 * 60 * 1000;

/** A child that wants to send a request. */
export interface Requester {
  /** The child may not send before this time, whatever the others do. */
  notBefore: () => number;
  /** Identifies the child's run and model. */
  group: string;
  /** The provider is refusing this group. Only one child of such a group probes. */
  hasOutage: () => boolean;
  /** When the group stops waiting because of other groups' refusals, if that wait began at `since`. */
  waitEndsAt: (since: number) => number;
  wake: () => void;
}

export function backoffMs(failures: number): number {
  return Math.min(firstDelayMs * 2 ** Math.max(0, failures - 1), longestDelayMs);
}

export class Throttle {
  /** Runs and models that have not been refused themselves wait until this time. */
  private sharedUntil = 0;
  private failures = 0;
  /** How many requests may wait for the provider's response at once. */
  private window = 1;
  private readonly queue = new Set<Requester>();
  private readonly turns = new Set<Requester>();
  /** Children that have no process, and may start one only after the others' requests have been accepted. */
  private readonly unstarted = new Set<Requester>();
  /** When each group that has not been refused itself began to wait because of the others. */
  private readonly heldSince = new Map<string, number>();

  /** Returns whether the throttle still delays any request. */
  isActive(now: number): boolean {
    return now < this.sharedUntil || this.queue.size > 0 || this.turns.size > 0;
  }

  notBefore(requester: Requester): number {
    const shared = requester.hasOutage() ? 0 : Math.min(this.sharedUntil, this.exemptAt(requester));
    return Math.max(requester.notBefore(), shared);
  }

  /** Returns the time before which the refused run and model should not be tried again. */
  noteRefusal(requester: Requester, now: number, retryAt = 0): number {
    // Requests that were already under way say nothing new about how long the outage lasts.
    if (this.failures === 0 || this.turns.has(requester)) this.failures++;
    const until = Math.max(retryAt, now + backoffMs(this.failures));

    this.sharedUntil = Math.max(this.sharedUntil, Math.min(until, now + sharedDelayMs));
    this.heldSince.delete(requester.group);
    this.window = 1;
    this.turns.delete(requester);
    for (const other of [...this.turns, requester]) this.queue.add(other);
    this.turns.clear();
    return until;
  }

  /** Returns whether the request had a turn. A request from before the last refusal proves nothing. */
  noteAcceptance(requester: Requester, endsOutage: boolean): boolean {
    if (!this.turns.delete(requester)) return false;

    this.failures = 0;
    this.sharedUntil = 0;
    if (endsOutage) this.heldSince.clear();
    this.window = endsOutage ? 2 : this.window + 1;
    this.wakeAll();
    return true;
  }

  /** Joins the queue, and returns whether it is the requester's turn. */
  takeTurn(requester: Requester, now: number): boolean {
    this.unstarted.delete(requester);
    if (!this.turns.has(requester) && this.isExempt(requester, now)) {
      this.leave(requester);
      return true;
    }
    if (!this.turns.has(requester)) this.queue.add(requester);

    for (const next of this.queue) {
      if (this.turns.size >= this.window) break;
      const isProbed = next.hasOutage() && [...this.turns].some(({ group }) => group === next.group);
      if (now < this.notBefore(next) || isProbed) continue;

      this.queue.delete(next);
      this.turns.add(next);
      if (next !== requester) next.wake();
    }
    return this.turns.has(requester);
  }

  /** Returns whether a child may start a process. If not, it is woken when that may have changed. */
  mayStart(requester: Requester, now: number): boolean {
    this.leave(requester);
    const isBusy = this.turns.size > 0 || [...this.queue].some((each) => now >= this.notBefore(each));
    if (this.isExempt(requester, now) || (!isBusy && now >= this.notBefore(requester))) return true;

    this.unstarted.add(requester);
    return false;
  }

  leave(requester: Requester): void {
    this.unstarted.delete(requester);
    if (this.queue.delete(requester) || this.turns.delete(requester)) this.wakeAll();
  }

  /** Returns whether a group has waited long enough for others. It then sends freely, until it is refused itself. */
  private isExempt(requester: Requester, now: number): boolean {
    if (requester.hasOutage()) return false;
    if (!this.heldSince.has(requester.group)) this.heldSince.set(requester.group, now);
    return now >= Math.max(this.exemptAt(requester), requester.notBefore());
  }

  private exemptAt({ group, waitEndsAt }: Requester): number {
    const since = this.heldSince.get(group);
    return since === undefined ? Infinity : Math.min(since + sharedDelayMs, waitEndsAt(since));
  }

  private wakeAll(): void {
    for (const requester of [...this.queue, ...this.unstarted]) requester.wake();
  }
}

/** The throttles of one host, by provider. */
export type Throttles = Map<string, Throttle>;
