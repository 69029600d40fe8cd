import { EventEmitter } from "node:events";
import type * as z from "zod";
import type { Journal } from "./journal.ts";

/** The journal's records of one kind that belong to no run. Each is rewritten whole, and committed before it counts. */
export class RecordStore<Item extends { id: string }> extends EventEmitter<{ changed: [] }> {
  private readonly journal: Journal;
  private readonly kind: string;
  private readonly items: Map<string, Item>;

  constructor(journal: Journal, kind: string, schema: z.ZodType<Item>) {
    super();
    this.setMaxListeners(0);
    this.journal = journal;
    this.kind = kind;
    this.items = new Map(journal.records(kind, schema.parse).map((item) => [item.id, item]));
  }

  /** Oldest first. */
  get all(): Item[] {
    return [...this.items.values()];
  }

  get(id: string): Item | undefined {
    return this.items.get(id);
  }

  save(item: Item): Item {
    this.journal.saveRecord(this.kind, item.id, item);
    this.items.set(item.id, item);
    this.emit("changed");
    return item;
  }

  /** Does nothing to one that has been forgotten meanwhile. */
  update(id: string, changes: Partial<Item>): void {
    const item = this.items.get(id);
    if (item) this.save({ ...item, ...changes });
  }

  forget(id: string): void {
    this.journal.forgetRecord(this.kind, id);
    this.items.delete(id);
    this.emit("changed");
  }
}
