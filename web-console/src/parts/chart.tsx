import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import 'uplot/dist/uPlot.min.css';
import { compact } from '../format.ts';
import { useObservable } from '../live/observable.ts';
import type { Sample } from '../live/poll.ts';
import { theme } from '../theme.tsx';

export interface Line<Data> {
  label: string;
  colour: 'cool' | 'good' | 'warn' | 'bad';
  /** Null leaves a gap. */
  value(data: Data, before: Data | undefined): number | null;
}

interface Props<Data> {
  title: string;
  samples: Sample<Data>[];
  lines: Line<Data>[];
  format(value: number): string;
}

const HEIGHT = 170;
const SHORTEST_SPAN_S = 60;
const FONT = '11px system-ui, sans-serif';

/** The legend gives each line's latest value, or the one under the pointer. */
export function Chart<Data>({ title, samples, lines, format }: Props<Data>): JSX.Element {
  const figure = useRef<HTMLElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number | null>();
  const chosenTheme = useObservable(theme);
  const values = lines.map(({ value }) =>
    samples.map(({ data }, at) => (data ? value(data, samples[at - 1]?.data) : null)),
  );

  useEffect(() => {
    const element = figure.current as HTMLElement;
    const box = element.lastElementChild as HTMLElement;
    const drawn = new uPlot(optionsFor(element, setPointed), [[], ...lines.map(() => [])], box);
    const resizes = new ResizeObserver(() => drawn.setSize({ width: box.clientWidth, height: HEIGHT }));
    resizes.observe(box);
    plot.current = drawn;
    return () => {
      resizes.disconnect();
      drawn.destroy();
    };
  }, []);

  useEffect(() => plot.current?.setData([samples.map(({ at }) => at / 1000), ...values]), [samples, chosenTheme]);

  const shown = values.map((line) => line.at(pointed ?? -1) ?? null);
  return (
    <figure ref={figure} class="card chart">
      <figcaption>
        <h2>{title}</h2>
        {lines.map(({ label, colour }, at) => (
          <span key={label}>
            <i class={`dot ${colour}`} /> {label} <b>{typeof shown[at] === 'number' ? format(shown[at]) : '–'}</b>
          </span>
        ))}
      </figcaption>
      <div />
    </figure>
  );
}

/** A canvas cannot use the style sheet's colours, so they are read from the figure at each draw. */
function optionsFor(figure: HTMLElement, onPoint: (index: number | null | undefined) => void): uPlot.Options {
  const axis: uPlot.Axis = {
    font: FONT,
    stroke: () => getComputedStyle(figure).color,
    grid: { stroke: () => getComputedStyle(figure).borderTopColor, width: 1 },
    ticks: { show: false },
  };
  const lines = [...figure.querySelectorAll('.dot')].map((dot): uPlot.Series => {
    const stroke = (): string => getComputedStyle(dot).color;
    return { stroke, fill: () => `color-mix(in srgb, ${stroke()} 9%, transparent)`, width: 2, points: { show: false } };
  });
  return {
    width: 0,
    height: HEIGHT,
    padding: [8, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx)] },
    scales: {
      x: { range: ({ data: [times] }) => spanOf(times[0], times[times.length - 1]) },
      y: { range: (_, _least, most) => [0, Math.max(most * 1.15, 4)] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 26, space: 90, values: (_, ticks) => ticks.map(clockTime) },
      { ...axis, size: 44, space: 32, values: (_, ticks) => ticks.map(compact) },
    ],
    series: [{}, ...lines],
  };
}

function spanOf(first: number | undefined, last = Date.now() / 1000): uPlot.Range.MinMax {
  return [Math.min(first ?? last, last - SHORTEST_SPAN_S), last];
}

function clockTime(epochSeconds: number): string {
  return new Date(epochSeconds * 1000).toTimeString().slice(0, 8);
}
