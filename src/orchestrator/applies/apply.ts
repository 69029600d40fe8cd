import { type ApplyEvent, reduceApply } from "../domain/apply-state.ts";
import type { Clock } from "../ports/clock.ts";
import type { ApplyRecord } from "../storage/schemas/applies.ts";

/** One apply. Every change to its record is saved in the journal first. */
export class Apply {
  record: ApplyRecord;
  private readonly clock: Clock;
  private readonly save: (record: ApplyRecord) => void;

  constructor(record: ApplyRecord, clock: Clock, save: Apply["save"]) {
    this.record = record;
    this.clock = clock;
    this.save = save;
  }

  /** Saves the event's effect. If this throws, the record is unchanged. */
  commit(event: ApplyEvent): void {
    const next = { ...reduceApply(this.record, event), updatedAt: this.clock.now() };
    this.save(next);
    this.record = next;
  }
}
