import type { Message } from 'hoofbeat/client';
import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { CUSTOMERS, type User } from './broker.ts';
import { NoticeView } from './notice-view.tsx';
import { MOST_OF_A_KIND, type Notice, noticeOf, receiveNotices, withNotice } from './notices.ts';
import { useClient, warn } from './use-client.ts';

const STATE_NAMES = { connecting: 'Connecting…', online: 'Connected', offline: 'Disconnected' };

interface Props {
  url: string | undefined;
  user: User;
  /** Is given the messages that arrive as they are sent. */
  onLive(notice: Notice): void;
}

/** One customer's page, with a connection of its own. */
export function Customer({ url, user, onLive }: Props): JSX.Element {
  const [isSwitchedOn, setSwitchedOn] = useState(true);
  const [isListening, setListening] = useState(false);
  const [hasGap, setGap] = useState(false);
  const [notices, setNotices] = useState<Notice[]>([]);
  const { client, status } = useClient(isSwitchedOn ? url : undefined, user);
  const connectedAt = useRef(0);

  // An ordinary effect waits for the next paint, by when the missed messages may have come.
  useLayoutEffect(() => {
    if (status === 'connected') connectedAt.current = Date.now();
  }, [status]);

  useEffect(() => {
    setListening(false);
    if (!client) return;
    function show(message: Message): void {
      const notice = noticeOf(message, user, connectedAt.current);
      setNotices((shown) => withNotice(shown, notice));
      if (!notice.isCaughtUp) onLive(notice);
    }
    receiveNotices(client, user, show, () => setGap(true)).then(() => setListening(true), warn);
  }, [client, user, onLive]);

  const name = CUSTOMERS[user];
  const stateWhenOn = isListening && status === 'connected' ? 'online' : 'connecting';
  const state = isSwitchedOn ? stateWhenOn : 'offline';
  const offerCount = notices.filter(({ kind }) => kind === 'offer').length;
  const isFull = Math.max(offerCount, notices.length - offerCount) === MOST_OF_A_KIND;

  return (
    <section class="card customer" data-state={state} aria-labelledby={`${user}-title`}>
      <header class="card-head">
        <h3 id={`${user}-title`}>{name}'s page</h3>
        <output class="state">{STATE_NAMES[state]}</output>
        <button
          type="button"
          class="switch"
          role="switch"
          aria-label={`${name} is online`}
          aria-checked={isSwitchedOn}
          onClick={() => setSwitchedOn(!isSwitchedOn)}
        />
      </header>
      {state === 'offline' && <p class="strip">Push something now. The broker keeps it until {name} is back.</p>}
      {isFull && (
        <p class="strip">Only the latest {MOST_OF_A_KIND} of each kind are kept. Older ones may be missing.</p>
      )}
      {hasGap && !isFull && <p class="strip">The broker no longer has all that was sent, so some may be missing.</p>}
      {notices.length === 0 ? (
        <p class="empty">Nothing yet. What the shop pushes shows here.</p>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and Safari gives the keyboard no other way in
        <ol class="notices" aria-label={`Messages that ${name} received`} tabIndex={0}>
          {notices.map((notice) => (
            <li key={notice.id}>
              <NoticeView notice={notice} />
            </li>
          ))}
        </ol>
      )}
    </section>
  );
}
