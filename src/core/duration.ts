const UNIT_MS = new Map([
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
]);

const PART = /(\d+(?:\.\d+)?)(ms|[dhms])/gy;

/** In milliseconds, or `undefined` if it is no duration. A bare number is seconds. */
export function readDuration(text: string): number | undefined {
  const spelled = text.trim().toLowerCase();
  const whole = /^[\d.]+$/.test(spelled) ? `${spelled}s` : spelled;
  const parts = [...whole.matchAll(PART)];
  const ms = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS.get(unit) ?? 0), 0);
  const isAllRead = whole !== "" && parts.map(([part]) => part).join("") === whole;
  return isAllRead && ms <= Number.MAX_SAFE_INTEGER ? Math.round(ms) : undefined;
}

export function spellDuration(ms: number, separator = ""): string {
  let left = Math.max(0, Math.round(ms));
  const parts = [...UNIT_MS].flatMap(([unit, size]) => {
    const count = Math.floor(left / size);
    left -= count * size;
    return count > 0 ? [`${count}${unit}`] : [];
  });
  return parts.join(separator) || "0s";
}

/** A span as a person would say it: in its largest units, and whole seconds at the finest. 3h20m5s is 3h20m. */
export function roughly(ms: number, units = 2, separator = ""): string {
  const finest = Math.max(1000, [...UNIT_MS.values()].filter((size) => size <= ms)[units - 1] ?? 0);
  return spellDuration(ms - (ms % finest), separator);
}
