import type { ComponentChildren, JSX } from 'preact';
import { whole } from '../format.ts';
import type { Pages } from '../live/pages.ts';
import { ActionButton } from './action-button.tsx';
import { Pending } from './text.tsx';

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** `wide` takes a line of its own on a phone. */
  kind?: 'wide' | 'number' | 'actions';
}

/** A last column with one button, which deletes or closes its row. */
export function dangerColumn<Row>(label: string, act: (row: Row) => unknown): Column<Row> {
  const cell = (row: Row): JSX.Element => (
    <ActionButton class="quiet danger" act={() => act(row)}>
      {label}
    </ActionButton>
  );
  return { title: 'Actions', kind: 'actions', cell };
}

interface TableLayout<Row> {
  label: string;
  columns: Column<Row>[];
  /** Keeps the focus on its row when the rows around it change. */
  keyOf(row: Row): string;
  empty: string;
}

interface TableProps<Row> extends TableLayout<Row> {
  rows: Row[];
  isOld?: boolean;
}

export function Table<Row>({ label, columns, keyOf, empty, rows, isOld }: TableProps<Row>): JSX.Element {
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  return (
    <div class={isOld ? 'card scrolls old' : 'card scrolls'}>
      <table aria-label={label} tabIndex={-1}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} class={kind} scope="col">
                <span class={kind === 'actions' ? 'unseen' : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function PagedTable<Row>({ pages, ...layout }: TableLayout<Row> & { pages: Pages<Row> }): JSX.Element {
  const { data, isPartial, isOld, back } = pages;
  const empty = isPartial ? 'Nothing so far.' : back ? 'No more.' : layout.empty;
  return (
    <>
      <Pending of={pages} />
      {data && <Table {...layout} rows={data.items} empty={empty} isOld={isOld} />}
      <Pager label={layout.label} pages={pages} />
    </>
  );
}

function Pager({ label, pages }: { label: string; pages: Pages<unknown> }): JSX.Element | null {
  const { data, error, isPartial, number, back, forward } = pages;
  if ((data || error) && !isPartial && !back && !forward) return null;
  // A button that was disabled, or taken away while a page loads, would drop the focus.
  return (
    <nav class={data || back ? 'pager' : 'pager unseen'} aria-label={`Pages of ${label.toLowerCase()}`}>
      <span>
        Page {number}
        {data?.total !== undefined && ` · ${whole(data.total)} in all`}
        {isPartial && ` · Searching… ${data?.examined ? `${whole(data.examined)} read` : ''}`}
      </span>
      <button type="button" aria-disabled={!back} onClick={back}>
        Previous
      </button>
      <button type="button" aria-disabled={!forward} onClick={forward}>
        Next
      </button>
    </nav>
  );
}
