import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** Decodes UTF-8, or the UTF-16 that Windows tools save. It throws on bytes that are not text. */
export const decoderFor = (start: Uint8Array) =>
  new TextDecoder(getBOMEncoding(start) ?? "utf-8", { fatal: true, ignoreBOM: false });

export const decodeText = (bytes: Uint8Array): string => decoderFor(bytes).decode(bytes);
