import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Customer, type Presence } from './customer.ts';
import { KIND_NAMES, type Notice } from './notice.ts';
import { SystemNotifications, showSystemNotification } from './system-notifications.tsx';

const MOST_NOTICES = 50;
const MOST_TOASTS = 3;
const TOAST_MS = 4500;
const PRESENCE_NAMES = { connecting: 'Connecting…', online: 'Connected', offline: 'Disconnected' };
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });

/** A message whose ACK was lost comes again, with the same id. */
function adding(notice: Notice, most: number): (notices: Notice[]) => Notice[] {
  return (notices) =>
    [notice, ...notices.filter(({ id }) => id !== notice.id)].sort((a, b) => b.sentAt - a.sentAt).slice(0, most);
}

export function Inbox({ url, onFailure }: { url?: string; onFailure(error: Error): void }): JSX.Element {
  const customer = useRef<Customer | undefined>(undefined);
  const [isOnline, setOnline] = useState(true);
  const [presence, setPresence] = useState<Presence>('connecting');
  const [notices, setNotices] = useState<Notice[]>([]);
  const [toasts, setToasts] = useState<Notice[]>([]);
  const [hasGap, setGap] = useState(false);

  useEffect(() => {
    if (!url) return;
    function notice(arrived: Notice): void {
      setNotices(adding(arrived, MOST_NOTICES));
      setToasts(adding(arrived, MOST_TOASTS));
      setTimeout(() => setToasts((shown) => shown.filter((toast) => toast !== arrived)), TOAST_MS);
      showSystemNotification(arrived);
    }
    customer.current = new Customer(url, {
      notice,
      presence: setPresence,
      gap: () => setGap(true),
      failure: onFailure,
    });
  }, [url, onFailure]);

  function toggle(): void {
    setOnline(!isOnline);
    setGap(false);
    customer.current?.setOnline(!isOnline);
  }

  return (
    <section class="card inbox" data-presence={presence} aria-labelledby="inbox-title">
      <header class="card-head">
        <h3 id="inbox-title">Ann's page</h3>
        <output class="presence">{PRESENCE_NAMES[presence]}</output>
        <button type="button" class="switch" role="switch" aria-checked={isOnline} disabled={!url} onClick={toggle}>
          Online
        </button>
      </header>
      {presence === 'offline' && <p class="strip">Push something now. The broker keeps it until Ann is back.</p>}
      {hasGap && <p class="strip">Ann's own messages are kept in memory for five minutes, so some may be missing.</p>}
      {notices.length === 0 ? (
        <p class="empty">Nothing yet. What the shop pushes shows here.</p>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and Safari gives the keyboard no other way in
        <ol class="notices" aria-label="Messages received" tabIndex={0}>
          {notices.map((notice) => (
            <li key={notice.id}>
              <NoticeView notice={notice} />
            </li>
          ))}
        </ol>
      )}
      <footer class="card-foot">
        <SystemNotifications />
      </footer>
      <div class="toasts" role="log" aria-label="Notifications">
        {toasts.map((toast) => (
          <NoticeView key={toast.id} notice={toast} />
        ))}
      </div>
    </section>
  );
}

function NoticeView({ notice }: { notice: Notice }): JSX.Element {
  return (
    <div class="notice" data-kind={notice.kind}>
      <span class="glyph" aria-hidden="true">
        {notice.kind === 'offer' ? '%' : '@'}
      </span>
      <p class="meta">
        <b>{KIND_NAMES[notice.kind]}</b>
        {notice.isCaughtUp && <span class="tag">caught up</span>}
        <time>{clock.format(notice.sentAt)}</time>
      </p>
      <p class="text" dir="auto">
        {notice.text}
      </p>
    </div>
  );
}
