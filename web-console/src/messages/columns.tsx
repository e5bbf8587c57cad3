// What the lists of messages share.
import type { JSX } from 'preact';
import { bytes, visible } from '../format.ts';
import type { Message, TailedMessage } from '../live/api.ts';
import type { Column } from '../parts/table.tsx';
import { When } from '../parts/text.tsx';

export const MESSAGE_STATES: Record<Message['state'], string> = {
  ready: 'ready',
  'in-flight': 'in flight',
  delayed: 'retrying',
};

/** How much of each body a list asks for if its messages may be in no queue, since the rest cannot then be read later. */
export const UNQUEUED_BODY_BYTES = 8192;
const PREVIEW_LENGTH = 120;

export const SENT_COLUMN: Column<TailedMessage> = {
  title: 'Sent',
  kind: 'number',
  cell: ({ headers }) => <When at={Number(headers.timestamp)} />,
};

export const SIZE_COLUMN: Column<TailedMessage> = { title: 'Size', kind: 'number', cell: ({ size }) => bytes(size) };

/** Shows the start of each body, as the button that opens its message. */
export function previewColumn<Row extends TailedMessage>(open: (message: Row) => void): Column<Row> {
  function cell(message: Row): JSX.Element {
    const isText = message.encoding === 'utf8';
    const text = isText && visible(message.body.replace(/\s+/g, ' ').trim().slice(0, PREVIEW_LENGTH));
    return (
      <button type="button" class="preview" aria-haspopup="dialog" onClick={() => open(message)}>
        {text ? <bdi>{text}</bdi> : <i>{isText ? 'empty' : 'binary'}</i>}
      </button>
    );
  }
  return { title: 'Message', kind: 'wide', cell };
}
