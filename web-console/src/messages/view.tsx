import type { JSX } from 'preact';
import { attempt, move, purge, replay, retryNow } from '../actions.ts';
import { bytes, dateTime } from '../format.ts';
import { type Destination, get, type Message, type MessageDetail, request, type TailedMessage } from '../live/api.ts';
import { usePoll } from '../live/poll.ts';
import { ActionButton } from '../parts/action-button.tsx';
import { Dialog } from '../parts/dialog.tsx';
import { type Fact, Facts } from '../parts/facts.tsx';
import { Pending, Text, When } from '../parts/text.tsx';
import { Body } from './body.tsx';
import { Failures } from './failures.tsx';

const SHOWN_BYTES = 65_536;
const TIME_HEADERS = ['timestamp', 'expires', 'originalExpiration'];

interface Props {
  /** As a list gave it, with perhaps only the start of its body. */
  message: TailedMessage & Partial<Pick<Message, 'position' | 'dueAt' | 'failureCount'>>;
  /** Absent for a message that is scheduled or in a history. */
  queue?: Pick<Destination, 'name' | 'kind'>;
  onClose(): void;
}

export function MessageView({ message, queue, onClose }: Props): JSX.Element {
  const { id, position, headers } = message;
  // A message sent to several queues can become a dead letter in each, and its dead letters share one id.
  const where = queue && { destination: queue.name, id, position };
  const hasMore = where && (message.truncated || message.failureCount);
  const detail = usePoll<Props['message'] & Partial<Pick<MessageDetail, 'failures'>>>(
    id,
    async (signal) =>
      hasMore ? get<MessageDetail>('/message', { ...where, bodyBytes: SHOWN_BYTES }, signal) : message,
    () => false,
  );
  const { dueAt } = detail.data ?? message;
  const failures = detail.data?.failures ?? [];
  const cause = headers.dlqDeliveryFailureCause;

  // The drawer closes first, since it would cover a notice of failure.
  function closeAnd(act: () => unknown): () => void {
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
            <ActionButton act={closeAnd(() => move(where))}>Move</ActionButton>
            <ActionButton class="danger" act={closeAnd(() => purge(where))}>
              Delete
            </ActionButton>
          </>
        )}
        {where && queue?.kind === 'dead-letter' && (
          <ActionButton class="primary" act={closeAnd(() => replay(where))}>
            Replay
          </ActionButton>
        )}
        {where && dueAt && (
          <ActionButton class="primary" act={closeAnd(() => retryNow(where))}>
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
      {detail.error && <Pending of={detail} />}
      <Body of={detail.data ?? message} title={`Body, ${bytes(message.size)}`} />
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
