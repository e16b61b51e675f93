import { decoderFor } from "../contract/text.ts";

export interface Line {
  number: number;
  text: string;
}

interface LineRules<Item> {
  /** Called for each line that is not blank, and may throw. */
  read(line: Line): Item;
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

type Decoder = ReturnType<typeof decoderFor>;

/** The text of a chunk, up to any bad bytes. `scout` tries it first, since a decoder that throws does not say where. */
function decodeChunk(chunk: Buffer, [scout, decoder]: [Decoder, Decoder]): { text: string; isCut: boolean } {
  const stream = chunk.length > 0;
  let text = "";
  try {
    scout.decode(chunk, { stream });
    return { text: decoder.decode(chunk, { stream }), isCut: false };
  } catch {
    try {
      for (const byte of chunk) text += decoder.decode(Uint8Array.of(byte), { stream });
    } catch {
      // The first bad byte.
    }
    return { text, isCut: true };
  }
}

/** Reads lines in order, and yields a batch for each chunk. */
export async function* linesIn<Item>(chunks: Chunks, rules: LineRules<Item>): AsyncGenerator<Item[]> {
  let decoders: [Decoder, Decoder] | undefined;
  let [linesRead, rest] = [0, ""];
  for await (const chunk of chunksForDecoding(chunks)) {
    decoders ??= [decoderFor(chunk), decoderFor(chunk)];
    const { text, isCut } = decodeChunk(chunk, decoders);
    // Bad bytes stand as one character, and the file's end as a line break.
    const texts = `${rest}${text}${isCut ? "\ufffd" : chunk.length === 0 ? "\n" : ""}`.split(LINE_BREAK);
    rest = texts.pop() ?? "";
    const lines = texts.map((text) => ({ number: ++linesRead, text })).filter(({ text }) => text.trim() !== "");
    const items = lines.map(rules.read);
    if (isCut) throw rules.notText(linesRead + 1, decoders[0].encoding.toUpperCase());
    if (rest.length > rules.longest) throw rules.tooLong(linesRead + 1);
    yield items;
  }
}
