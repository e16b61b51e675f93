import type { Ramp, RampRequest, Routing } from "../stored/deployment.ts";

export type Split = Pick<Routing, "current" | "ramp">;

export const sameRamp = (a: Ramp | null, b: Ramp | null): boolean =>
  a?.buildId === b?.buildId && a?.percentage === b?.percentage && a?.salt === b?.salt;

export const sameSplit = (a: Split, b: Split): boolean => a.current === b.current && sameRamp(a.ramp, b.ramp);

export const promoted = ({ ramp }: Split, buildId: string | null): Split => ({
  current: buildId,
  ramp: ramp?.buildId === buildId ? null : ramp,
});

export function resolveRamp({ ramp }: Split, request: RampRequest | null): Ramp | null {
  if (request === null || (request.buildId === null && request.percentage === 0)) return null;
  const keptSalt = ramp?.buildId === request.buildId ? ramp.salt : "";
  return { buildId: request.buildId, percentage: request.percentage, salt: request.salt ?? keptSalt };
}

/** The builds that take a new role, or a larger ramp. */
export function buildsGainingWork(before: Split, { current, ramp }: Split): (string | null)[] {
  const rampGrows = ramp && (ramp.buildId !== before.ramp?.buildId || ramp.percentage > before.ramp.percentage);
  return [...(current === before.current ? [] : [current]), ...(rampGrows ? [ramp.buildId] : [])];
}

/** The percentage of ids that go to another build afterwards. */
export function movedPercentage(before: Split, after: Split): number {
  const [was, is] = [before.ramp?.percentage ?? 0, after.ramp?.percentage ?? 0];
  // With one salt the smaller ramp lies inside the larger. With two, they are independent.
  const inBoth = before.ramp?.salt === after.ramp?.salt ? Math.min(was, is) : (was * is) / 100;
  const parts = [
    [inBoth, before.ramp?.buildId, after.ramp?.buildId],
    [was - inBoth, before.ramp?.buildId, after.current],
    [is - inBoth, before.current, after.ramp?.buildId],
    [100 - was - is + inBoth, before.current, after.current],
  ] as const;
  return Number(parts.reduce((sum, [share, from, to]) => sum + (from === to ? 0 : share), 0).toFixed(4));
}
