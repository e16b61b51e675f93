const encoder = new TextEncoder();

/** A character for each UTF-8 byte. The encoder is slow to call, and ASCII has no need of it. */
export const asBytes = (text: string): string =>
  /^[ -~]*$/.test(text) ? text : Array.from(encoder.encode(text), (byte) => String.fromCharCode(byte)).join("");

/** FNV-1a, chosen because a worker in any language can work it out in three lines. */
export function fnv1a64(text: string): string {
  // In two halves, since BigInt is many times slower. The prime is 2^40 + 0x1b3.
  let high = 0xcbf29ce4;
  let low = 0x84222325;
  const bytes = asBytes(text);
  for (let at = 0; at < bytes.length; at++) {
    const mixed = (low ^ bytes.charCodeAt(at)) >>> 0;
    const product = mixed * 0x1b3;
    high = (Math.imul(high, 0x1b3) + (mixed << 8) + Math.floor(product / 2 ** 32)) >>> 0;
    low = product >>> 0;
  }
  return high.toString(16).padStart(8, "0") + low.toString(16).padStart(8, "0");
}
