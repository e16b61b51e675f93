import { decoderFor } from "../contract/text.ts";

export interface Line {
  number: number;
  text: string;
}

interface LineRules {
  /** In UTF-16 units. A file with no line breaks is refused at this length, without being held in memory. */
  longest: number;
  tooLong(number: number): Error;
  notText(number: number, encoding: string): Error;
}

type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/** A CR at the very end of a chunk may be half of a CRLF, so it waits for the next chunk. */
const LINE_BREAK = /\r\n|\n|\r(?!$)/;

/** Makes the first chunk long enough to hold a UTF-16 byte order mark, and adds an empty chunk to mark the end. */
async function* chunksForDecoding(chunks: Chunks): AsyncGenerator<Buffer> {
  let start: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of chunks) {
    start &&= Buffer.concat([start, chunk]);
    if (start && start.length < 2) continue;
    if (chunk.length > 0) yield start ?? chunk;
    start = undefined;
  }
  if (start?.length) yield start;
  yield Buffer.alloc(0);
}

/** The lines that are not blank, in a batch for each chunk. */
export async function* linesIn(chunks: Chunks, rules: LineRules): AsyncGenerator<Line[]> {
  let decoders: Record<"strict" | "lenient", ReturnType<typeof decoderFor>> | undefined;
  let [linesRead, rest] = [0, ""];
  for await (const chunk of chunksForDecoding(chunks)) {
    decoders ??= { strict: decoderFor(chunk), lenient: decoderFor(chunk, false) };
    const stream = chunk.length > 0;
    const texts = `${rest}${decoders.lenient.decode(chunk, { stream })}${stream ? "" : "\n"}`.split(LINE_BREAK);
    try {
      decoders.strict.decode(chunk, { stream });
    } catch {
      // The strict decoder does not say where it failed, and the lenient one has left a U+FFFD there.
      throw rules.notText(
        linesRead + 1 + texts.findIndex((text) => text.includes("\ufffd")),
        decoders.strict.encoding.toUpperCase(),
      );
    }
    rest = texts.pop() ?? "";
    yield texts.map((text) => ({ number: ++linesRead, text })).filter(({ text }) => text.trim() !== "");
    if (rest.length > rules.longest) throw rules.tooLong(linesRead + 1);
  }
}
