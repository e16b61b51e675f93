import stringWidth from "string-width";
import { escaped } from "./text.ts";

const CELLS = 20;
const ERASE_LINE = "\r\x1b[K";

type Screen = Pick<NodeJS.WriteStream, "columns" | "write">;

export const canRedraw = (stream: NodeJS.WriteStream): boolean => stream.isTTY === true && process.env.TERM !== "dumb";

function cut(text: string, columns: number): string {
  let [kept, width] = ["", 0];
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    width += stringWidth(segment);
    if (width > columns) break;
    kept += segment;
  }
  return kept;
}

/** Redraws the bar's line. It stays short of the terminal's width, since a line that wraps cannot be erased. */
export function drawBar(screen: Screen, fraction: number, text: string): void {
  const filled = Math.floor(CELLS * Math.min(1, Math.max(0, fraction)));
  const line = `[${"#".repeat(filled).padEnd(CELLS, "-")}] ${escaped(text)}`;
  screen.write(ERASE_LINE + cut(line, (screen.columns || 80) - 1));
}

export function eraseBar(screen: Screen): void {
  screen.write(ERASE_LINE);
}
