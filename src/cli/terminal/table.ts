import stringWidth from "string-width";
import { type Colour, paint, shown } from "./text.ts";

export interface Column<Row> {
  title: string;
  /** Plain text: the table escapes it. */
  cell(row: Row): string | number;
  right?: boolean;
  colour?(row: Row): Colour | undefined;
}

/** A wider cell does not widen its column. It pushes only its own row out of line. */
const WIDEST_COLUMN = 64;

const widthOf = (text: string): number => (/^[ -~]*$/.test(text) ? text.length : stringWidth(text));

/** Aligned columns. `lines` may be called for each batch of rows, and only the first call adds the titles. */
export class Table<Row> {
  readonly #columns: (Column<Row> & { width: number })[];
  #titled = false;

  constructor(columns: Column<Row>[]) {
    this.#columns = columns.map((column) => ({ ...column, width: column.title.length }));
  }

  lines(rows: readonly Row[]): string[] {
    const body = rows.map((row) =>
      this.#columns.map((column) => {
        const text = shown(String(column.cell(row)));
        const width = widthOf(text);
        if (width <= WIDEST_COLUMN) column.width = Math.max(column.width, width);
        return { column, width, text: paint(text, column.colour?.(row)) };
      }),
    );
    const titles = this.#columns.map((column) => ({
      column,
      width: column.title.length,
      text: paint(column.title, "bold"),
    }));
    const all = this.#titled ? body : [titles, ...body];
    this.#titled = true;
    return all.map((cells) =>
      cells
        .map(({ column, width, text }) => {
          const padding = " ".repeat(Math.max(0, column.width - width));
          return column.right ? padding + text : text + padding;
        })
        .join("  ")
        .trimEnd(),
    );
  }
}

export const table = <Row>(columns: Column<Row>[], rows: readonly Row[]): string[] => new Table(columns).lines(rows);

/** Aligned lines of a label and its value. Labels with no value are left out. */
export function fields(values: Record<string, string | number | null | undefined>): string[] {
  const known = Object.entries(values).filter(([, value]) => value !== undefined && value !== null);
  const width = Math.max(...known.map(([label]) => label.length));
  return known.map(([label, value]) => `${label.padEnd(width)}  ${shown(String(value))}`);
}
