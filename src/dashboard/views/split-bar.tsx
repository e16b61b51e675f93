import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { percent } from "../../contract/wording.ts";
import type { Split } from "../../core/routing/split.ts";
import { Colours } from "../colours.ts";
import { Build } from "./parts.tsx";

export function SplitBar({ split: { current, ramp } }: { split: Split }): VNode {
  const palette = useContext(Colours);
  const parts = [
    { role: "current", buildId: current, share: Number((100 - (ramp?.percentage ?? 0)).toFixed(4)) },
    ...(ramp ? [{ role: "ramping", buildId: ramp.buildId, share: ramp.percentage }] : []),
  ];
  return (
    <div class="split">
      <div class="split-labels">
        {parts.map(({ role, buildId, share }) => (
          <span key={role}>
            <b>{percent(share)}</b> <Build id={buildId} />
          </span>
        ))}
      </div>
      <div class="split-bar" aria-hidden="true">
        {parts
          .filter(({ share }) => share > 0)
          .map(({ role, buildId, share }) => (
            <span key={role} style={{ ...palette.styleOf(buildId), flexGrow: share }} />
          ))}
      </div>
    </div>
  );
}
