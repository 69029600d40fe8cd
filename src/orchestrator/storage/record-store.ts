import { EventEmitter } from "node:events";
import type * as z from "zod";
import type { Journal } from "./journal.ts";

/** The journal's records of one kind that belong to no run. A change is committed before it becomes visible. */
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

  /** Returns the records, oldest first. */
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

  /** Does nothing if the record has been forgotten in the meantime. */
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
