import { farmhash32 } from "./farmhash.ts";

const encoder = new TextEncoder();
const SCRATCH_BYTES = 4096;
// One buffer serves every call, so hashing allocates nothing.
let scratch = new DataView(new ArrayBuffer(SCRATCH_BYTES));
/** The ASCII text with which the buffer starts. Ids come in long runs under one salt, which is then copied once. */
let heldPrefix = "";

/** Copies a text into the buffer, four characters at a time. If it is not ASCII, says so and leaves garbage. */
function copyAscii(text: string, offset: number): boolean {
  const bytes = scratch;
  const { length } = text;
  let seen = 0;
  let at = 0;
  for (; at + 4 <= length; at += 4) {
    const a = text.charCodeAt(at);
    const b = text.charCodeAt(at + 1);
    const c = text.charCodeAt(at + 2);
    const d = text.charCodeAt(at + 3);
    seen |= a | b | c | d;
    bytes.setInt32(offset + at, a | (b << 8) | (c << 16) | (d << 24), true);
  }
  for (; at < length; at++) {
    const unit = text.charCodeAt(at);
    seen |= unit;
    bytes.setUint8(offset + at, unit);
  }
  return seen < 0x80;
}

function encodeAny(text: string): number {
  if (text.length * 3 > scratch.byteLength) scratch = new DataView(new ArrayBuffer(text.length * 3));
  heldPrefix = "";
  return encoder.encodeInto(text, new Uint8Array(scratch.buffer)).written;
}

function encodeToScratch(prefix: string, text: string): number {
  const length = prefix.length + text.length;
  const isCopied =
    length <= SCRATCH_BYTES && (prefix === heldPrefix || copyAscii(prefix, 0)) && copyAscii(text, prefix.length);
  if (!isCopied) return encodeAny(prefix + text);
  heldPrefix = prefix;
  return length;
}

/** The fingerprint of the UTF-8 bytes of `prefix + text`, as an unsigned 32-bit integer. */
export function fingerprint32(text: string, prefix = ""): number {
  const length = encodeToScratch(prefix, text);
  return farmhash32(scratch, length) >>> 0;
}
