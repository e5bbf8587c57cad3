import { printable, printJson, written } from './terminal.ts';

export interface Column<Item> {
  title: string;
  text(item: Item): string;
  align?: 'right';
}

const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid';
const NO_BORDERS = { ...Object.fromEntries(BORDERS.split(' ').map((part) => [part, ''])), middle: '  ' };

/** Prints a table for each page, or one JSON array, holding only a page at a time. Resolves with how many there were. */
export async function printList<Item>(
  pages: AsyncIterable<Item[]> | Item[][],
  columns: Column<Item>[],
  asJson: boolean | undefined,
): Promise<number> {
  let count = 0;
  for await (const items of pages) {
    if (items.length === 0) continue;
    const lines = asJson
      ? `${count === 0 ? '[' : ','}${items.map((item) => printable(JSON.stringify(item))).join('\n,')}`
      : await tableOf(items, columns);
    await written(`${lines}\n`);
    count += items.length;
  }
  if (asJson && count === 0) printJson([]);
  else if (asJson) await written(']\n');
  return count;
}

async function tableOf<Item>(items: Item[], columns: Column<Item>[]): Promise<string> {
  const { default: Table } = await import('cli-table3');
  const table = new Table({
    head: columns.map(({ title }) => title),
    colAligns: columns.map(({ align }) => align ?? 'left'),
    chars: NO_BORDERS,
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  table.push(...items.map((item) => columns.map(({ text }) => printable(text(item)))));
  return table.toString().replace(/(?<! ) +$/gm, '');
}
