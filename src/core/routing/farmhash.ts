// FarmHash Fingerprint32, the hash by which Temporal ramps. No native addon runs in a Worker, so it is written out here.

/**
 * Hashes the first `length` bytes, to a signed 32-bit integer.
 * The parts stand in a closure because bundling makes a top-level `const` a `var`, which V8 must look up at each use.
 */
export const farmhash32 = (() => {
  const C1 = 0xcc9e2d51 | 0;
  const C2 = 0x1b873593;
  const ROUND = 0xe6546b64 | 0;
  const { imul } = Math;

  const rotate = (value: number, bits: number): number => (value >>> bits) | (value << (32 - bits));
  const scramble = (value: number): number => imul(rotate(imul(value, C1), 17), C2);
  const stir = (hash: number): number => (imul(rotate(hash, 19), 5) + ROUND) | 0;

  /** `stir(hash ^ scramble(value))`, written flat: V8 inlines only so many calls, and this is most of the hash. */
  function mix(value: number, hash: number): number {
    const spread = imul(value, C1);
    const mixed = hash ^ imul((spread >>> 17) | (spread << 15), C2);
    return (imul((mixed >>> 19) | (mixed << 13), 5) + ROUND) | 0;
  }

  function finish(hash: number): number {
    const first = imul(hash ^ (hash >>> 16), 0x85ebca6b);
    const second = imul(first ^ (first >>> 13), 0xc2b2ae35);
    return second ^ (second >>> 16);
  }

  function upTo4(bytes: DataView, length: number): number {
    let b = 0;
    let c = 9;
    for (let at = 0; at < length; at++) {
      // Signed, as in the reference implementation. It matters for short ids that are not ASCII.
      b = (imul(b, C1) + bytes.getInt8(at)) | 0;
      c ^= b;
    }
    return finish(mix(b, mix(length, c)));
  }

  function upTo12(bytes: DataView, length: number): number {
    const a = (length + bytes.getInt32(0, true)) | 0;
    const b = (length * 5 + bytes.getInt32(length - 4, true)) | 0;
    const c = (9 + bytes.getInt32((length >>> 1) & 4, true)) | 0;
    return finish(mix(c, mix(b, mix(a, length * 5))));
  }

  function upTo24(bytes: DataView, length: number): number {
    const middle = length >>> 1;
    const c = bytes.getInt32(length - 8, true);
    const d = bytes.getInt32(middle, true);
    const last = bytes.getInt32(length - 4, true);
    let a = (rotate(bytes.getInt32(middle - 4, true), 12) + last) | 0;
    let hash = (imul(d, C1) + length) | 0;
    hash = (mix(c, hash) + a) | 0;
    a = (rotate(a, 3) + c) | 0;
    hash = (mix(bytes.getInt32(0, true), hash) + a) | 0;
    a = (rotate((a + last) | 0, 12) + d) | 0;
    return finish((mix(bytes.getInt32(4, true), hash) + a) | 0);
  }

  function over24(bytes: DataView, length: number): number {
    const seed = imul(C1, length);
    let h = mix(bytes.getInt32(length - 16, true), mix(bytes.getInt32(length - 4, true), length));
    let g = mix(bytes.getInt32(length - 12, true), mix(bytes.getInt32(length - 8, true), seed));
    let f = (rotate((seed + scramble(bytes.getInt32(length - 20, true))) | 0, 19) + 113) | 0;
    for (let at = 0; at + 20 < length; at += 20) {
      const a = bytes.getInt32(at, true);
      const b = bytes.getInt32(at + 4, true);
      const c = bytes.getInt32(at + 8, true);
      const d = bytes.getInt32(at + 12, true);
      const e = bytes.getInt32(at + 16, true);
      h = (mix(d, (h + a) | 0) + e) | 0;
      g = (mix(c, (g + b) | 0) + a) | 0;
      f = (mix((b + imul(e, C1)) | 0, (f + c) | 0) + d + g) | 0;
      g = (g + f) | 0;
    }
    g = imul(rotate(imul(rotate(g, 11), C1), 17), C1);
    f = imul(rotate(imul(rotate(f, 11), C1), 17), C1);
    h = imul(rotate(stir((h + g) | 0), 17), C1);
    return imul(rotate(stir((h + f) | 0), 17), C1);
  }

  return (bytes: DataView, length: number): number => {
    if (length > 24) return over24(bytes, length);
    if (length > 12) return upTo24(bytes, length);
    return length > 4 ? upTo12(bytes, length) : upTo4(bytes, length);
  };
})();
