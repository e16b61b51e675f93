import type { VNode } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { Colours } from "../colours.ts";

interface Props {
  kind: "share" | "failures";
  builds: (string | null)[];
  times: number[];
  /** One row of percentages for each build. */
  values: (number | null)[][];
}

const DARK = matchMedia("(prefers-color-scheme: dark)");
const HEIGHTS = { share: 104, failures: 140 };
/** The y axis's width plus half a label's. A time label nearer than this to the right edge would be clipped. */
const LABEL_MARGIN_PX = 66;
const LABELS = { share: "Each build's share of new work over time", failures: "Each build's failure rate over time" };

// A canvas cannot read CSS variables.
const cssValue = (variable: string): string => getComputedStyle(document.body).getPropertyValue(variable);

// Opaque, because each band is painted over the one before it.
const tint = (colour: string): string => `color-mix(in srgb, ${colour} 38%, ${cssValue("--card")})`;

const clock = (seconds: number, step: number): string =>
  new Date(seconds * 1000).toTimeString().slice(0, step < 60 ? 8 : 5);

function optionsOf(kind: Props["kind"], colours: string[], width: number): uPlot.Options {
  const isShare = kind === "share";
  const axis = { stroke: cssValue("--muted"), font: `11px ${cssValue("--sans")}`, ticks: { show: false } };
  const lineOf = (colour: string): uPlot.Series =>
    isShare
      ? {
          stroke: colour,
          fill: tint(colour),
          width: 1.5,
          paths: uPlot.paths.stepped?.({ align: 1, alignGaps: 0 }),
          points: { show: false },
        }
      : { stroke: colour, fill: `${colour}18`, width: 2, points: { show: false } };
  return {
    width,
    height: HEIGHTS[kind],
    padding: [8, 4, isShare ? 16 : 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { y: { range: (_plot, _least, most) => [0, isShare ? 100 : Math.min(100, Math.max(2, most * 1.15))] } },
    axes: [
      {
        ...axis,
        show: !isShare,
        size: 24,
        space: 90,
        grid: { show: false },
        values: (plot, ticks, _axis, _space, step) =>
          ticks.map((tick) => (plot.valToPos(tick, "x") > width - LABEL_MARGIN_PX ? "" : clock(tick, step))),
      },
      {
        ...axis,
        size: 42,
        space: 24,
        grid: { stroke: cssValue("--line"), width: 1 },
        values: (_plot, ticks) => ticks.map((tick) => `${tick}%`),
      },
    ],
    series: [{}, ...colours.map(lineOf)],
  };
}

export function Plot({ kind, builds, times, values }: Props): VNode {
  const palette = useContext(Colours);
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [width, setWidth] = useState(0);
  const [isDark, setDark] = useState(DARK.matches);
  const variables = builds.map((buildId) => palette.variableOf(buildId));

  useEffect(() => {
    const follow = (): void => setDark(DARK.matches);
    const observer = new ResizeObserver(() => setWidth(box.current?.clientWidth ?? 0));
    if (box.current) observer.observe(box.current);
    DARK.addEventListener("change", follow);
    return () => {
      observer.disconnect();
      DARK.removeEventListener("change", follow);
    };
  }, []);
  useEffect(() => {
    if (!box.current || width === 0) return;
    plot.current = new uPlot(optionsOf(kind, variables.map(cssValue), width), [times, ...values], box.current);
    return () => {
      plot.current?.destroy();
      plot.current = null;
    };
  }, [width, isDark, variables.join()]);
  useEffect(() => plot.current?.setData([times, ...values]), [times, values]);

  return <div ref={box} class="plot" style={{ height: `${HEIGHTS[kind]}px` }} role="img" aria-label={LABELS[kind]} />;
}
