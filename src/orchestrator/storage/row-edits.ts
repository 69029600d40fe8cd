import type { DatabaseSync, SQLInputValue } from "node:sqlite";

// Stored JSON is edited in place only by a migration, and after the checkout has moved.

type Fields = Record<string, unknown>;

const jsonColumns = { entries: "entry", applies: "record", records: "record" };

/** Lets `edit` change the JSON of each row of a table in place. A row that is not valid JSON stays as it is. */
export function editRows(
  database: DatabaseSync,
  table: keyof typeof jsonColumns,
  edit: (value: unknown, row: Fields) => void,
): void {
  const column = jsonColumns[table];
  const rows = database.prepare(`SELECT rowid AS position, * FROM ${table} WHERE json_valid(${column})`);
  const changes: [string, SQLInputValue][] = [];

  for (const row of rows.iterate()) {
    const value: unknown = JSON.parse(`${row[column]}`);
    edit(value, row);
    const text = JSON.stringify(value);
    if (text !== row[column]) changes.push([text, row.position ?? null]);
  }

  const update = database.prepare(`UPDATE ${table} SET ${column} = ? WHERE rowid = ?`);
  for (const change of changes) update.run(...change);
}

/** Calls `visit` with each object that has the field at a dotted path. A list on the way stands for each of its items. */
export function visitField(
  value: unknown,
  path: string,
  visit: (holder: Fields, name: string) => void,
): void {
  const [name = "", ...rest] = path.split(".");

  for (const holder of [value].flat() as Fields[]) {
    if (typeof holder !== "object" || holder === null || !(name in holder)) continue;
    if (rest.length > 0) visitField(holder[name], rest.join("."), visit);
    else visit(holder, name);
  }
}
