// Draws docs/images/performance.svg from figures.json: `npm run bench:chart`.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { readable } from './harness/report.ts';

interface Panel {
  title: string;
  unit: string;
  lowerIsBetter?: boolean;
  /** By broker. The first is ours; one that is null was not measured. */
  figures: Record<string, number | null>;
}

const COLUMNS = 2;
const PANEL_WIDTH = 430;
const MARGIN = 20;
const NAME_WIDTH = 125;
const LONGEST_BAR = 205;
const ROW = 19;

// The picture has a background of its own, so it can be read even where the page's theme is not the system's.
const STYLE = `
  svg { --page: #ffffff; --ink: #1f2328; --faint: #59636e; --ours: #c2410c; --other: #9aa4af; }
  @media (prefers-color-scheme: dark) {
    svg { --page: #0d1117; --ink: #f0f6fc; --faint: #9ea7b3; --ours: #fb923c; --other: #59636e; }
  }
  text { font: 12px system-ui, sans-serif; fill: var(--faint); }
  rect { fill: var(--other); }
  .page { fill: var(--page); }
  .title, .ours text { font-weight: 600; fill: var(--ink); }
  .title { font-size: 14px; }
  .unit { font-size: 12px; font-weight: 400; fill: var(--faint); }
  .ours rect { fill: var(--ours); }
`;

const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

function draw({ title, unit, lowerIsBetter, figures }: Panel): string {
  const measured = Object.entries(figures).filter((entry): entry is [string, number] => entry[1] !== null);
  if (measured.length === 0) throw new Error(`"${title}" has no figures yet.`);
  const most = Math.max(...measured.map(([, value]) => value));
  const bars = measured.map(([broker, value], row) => {
    const width = Math.max(1, Math.round((value / most) * LONGEST_BAR));
    return `<g${row === 0 ? ' class="ours"' : ''} transform="translate(0 ${(row + 1) * ROW + 4})">
      <text>${escaped(broker)}</text>
      <rect x="${NAME_WIDTH}" y="-11" width="${width}" height="13" rx="2"/>
      <text x="${NAME_WIDTH + width + 6}">${readable(value)}</text>
    </g>`;
  });
  const note = `${escaped(unit)}${lowerIsBetter ? ', less is better' : ''}`;
  return `<text class="title">${escaped(title)}<tspan class="unit" dx="8">${note}</tspan></text>${bars.join('')}`;
}

const [input = new URL('figures.json', import.meta.url), output = 'docs/images/performance.svg'] =
  process.argv.slice(2);
const panels: Panel[] = Object.values(JSON.parse(readFileSync(input, 'utf8')));
const panelHeight = (Math.max(...panels.map(({ figures }) => Object.keys(figures).length)) + 2) * ROW;
const width = COLUMNS * PANEL_WIDTH + MARGIN;
const height = Math.ceil(panels.length / COLUMNS) * panelHeight + MARGIN;
const placed = panels.map((panel, index) => {
  const [x, y] = [(index % COLUMNS) * PANEL_WIDTH, Math.floor(index / COLUMNS) * panelHeight];
  return `<g transform="translate(${MARGIN + x} ${MARGIN + 10 + y})">${draw(panel)}</g>`;
});

mkdirSync(dirname(output), { recursive: true });
writeFileSync(
  output,
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" role="img">
<title>Hoofbeat beside other brokers, on each workload</title>
<style>${STYLE}</style>
<rect class="page" width="100%" height="100%" rx="8"/>
${placed.join('\n')}
</svg>
`,
);
