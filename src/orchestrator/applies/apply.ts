import type { ApplyEvent } from "../domain/apply-state.ts";
import { reduceApply } from "../domain/apply-state.ts";
import type { Clock } from "../ports/clock.ts";
import type { ApplyRecord } from "../storage/schemas/applies.ts";

/** One apply, which changes only by way of the journal. */
export class Apply {
  record: ApplyRecord;
  private readonly clock: Clock;
  private readonly save: (record: ApplyRecord) => void;

  constructor(record: ApplyRecord, clock: Clock, save: Apply["save"]) {
    this.record = record;
    this.clock = clock;
    this.save = save;
  }

  /** If it throws, the record is as it was. */
  commit(event: ApplyEvent): void {
    const next = { ...reduceApply(this.record, event), updatedAt: this.clock.now() };
    this.save(next);
    this.record = next;
  }
}
