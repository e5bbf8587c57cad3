import type { JSX } from 'preact';
import { attempt, move, purge, replay, retryNow } from '../actions.ts';
import { bytes, dateTime, visible } from '../format.ts';
import { type Destination, get, type Message, type MessageDetail, request, type TailedMessage } from '../live/api.ts';
import { usePoll } from '../live/poll.ts';
import { ActionButton } from '../parts/action-button.tsx';
import { Dialog } from '../parts/dialog.tsx';
import { type Fact, Facts } from '../parts/facts.tsx';
import { Pending, Text, When } from '../parts/text.tsx';
import { Body } from './body.tsx';
import { Failures } from './failures.tsx';

const SHOWN_BYTES = 65_536;
/** What a list asks for when its messages may be in no queue, where the rest of a body could be read. */
export const UNQUEUED_BODY_BYTES = 8192;
const PREVIEW_LENGTH = 120;
const TIME_HEADERS = ['timestamp', 'expires', 'originalExpiration'];

/** The start of a body, as the button that opens its message. */
export function Preview({ of, onOpen }: { of: TailedMessage; onOpen(): void }): JSX.Element {
  const text = of.encoding === 'utf8' && visible(of.body.replace(/\s+/g, ' ').trim().slice(0, PREVIEW_LENGTH));
  return (
    <button type="button" class="preview" aria-haspopup="dialog" onClick={onOpen}>
      {text ? <bdi>{text}</bdi> : <i>{of.encoding === 'utf8' ? 'empty' : 'binary'}</i>}
    </button>
  );
}

interface Props {
  /** As a list gave it, with perhaps only the start of its body. */
  message: TailedMessage & Partial<Pick<Message, 'position' | 'dueAt' | 'failureCount'>>;
  /** Absent for a scheduled message, which is in no queue yet. */
  queue?: Pick<Destination, 'name' | 'kind'>;
  onClose(): void;
}

export function MessageView({ message, queue, onClose }: Props): JSX.Element {
  const { id, position, headers } = message;
  // A message sent to several queues can die in each, and its dead letters share one id.
  const where = queue && { destination: queue.name, id, position };
  const hasMore = where && (message.truncated || message.failureCount);
  const fuller = usePoll<Props['message'] & Partial<Pick<MessageDetail, 'failures'>>>(
    id,
    async (signal) =>
      hasMore ? get<MessageDetail>('/message', { ...where, bodyBytes: SHOWN_BYTES }, signal) : message,
    () => false,
  );
  const { dueAt } = fuller.data ?? message;
  const failures = fuller.data?.failures ?? [];
  const cause = headers.dlqDeliveryFailureCause;

  // The drawer goes either way, since it would cover a notice of failure.
  function leaveAnd(act: () => unknown): () => void {
    return () => {
      onClose();
      act();
    };
  }

  return (
    <Dialog title="Message" kind="drawer" onClose={onClose}>
      <div class="controls">
        <ActionButton autofocus act={onClose}>
          Close
        </ActionButton>
        {where && (
          <>
            <ActionButton act={() => attempt(() => download(where)).then((done) => done || onClose())}>
              Download
            </ActionButton>
            <ActionButton act={leaveAnd(() => move(where))}>Move</ActionButton>
            <ActionButton class="danger" act={leaveAnd(() => purge(where))}>
              Delete
            </ActionButton>
          </>
        )}
        {where && queue?.kind === 'dead-letter' && (
          <ActionButton class="primary" act={leaveAnd(() => replay(where))}>
            Replay
          </ActionButton>
        )}
        {where && dueAt && (
          <ActionButton class="primary" act={leaveAnd(() => retryNow(where))}>
            Retry now
          </ActionButton>
        )}
      </div>
      {dueAt && <Facts of={[[where ? 'Next try' : 'Due', <When key="due" at={dueAt} />]]} />}
      {cause && (
        <p class="callout bad">
          <Text of={cause} />
        </p>
      )}
      {fuller.error && <Pending of={fuller} />}
      <Body of={fuller.data ?? message} title={`Body, ${bytes(message.size)}`} />
      {failures.length > 0 && <Failures of={failures} />}
      <h3>Headers</h3>
      <Facts of={Object.entries(headers).map(headerFact)} />
    </Dialog>
  );
}

function headerFact([name, value]: [string, string]): Fact {
  return [
    name,
    <>
      <Text of={value} />
      {TIME_HEADERS.includes(name) && Number(value) > 0 && <small>{dateTime(Number(value))}</small>}
    </>,
  ];
}

/** A plain link would not carry the login. */
async function download(where: { destination: string; id: string }): Promise<undefined> {
  const body = await (await request('GET', '/message/body', where)).blob();
  const href = URL.createObjectURL(new Blob([body], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: `${where.id}.bin` }).click();
  URL.revokeObjectURL(href);
}
