import { oneLine } from "../base/text.ts";

/** Aligns the rows in columns. The last column may be much wider than the others. */
export function table(rows: string[][]): string[] {
  const cells = rows.map((row) =>
    row.map((cell, column) => oneLine(cell, column < row.length - 1 ? 60 : 300)),
  );
  const widthOf = (column: number): number =>
    cells.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0);
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];

  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}
