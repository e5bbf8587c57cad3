import type { JSX } from 'preact';
import { useCallback, useState } from 'preact/hooks';
import { Customer } from './customer.tsx';
import { NoticeView } from './notice-view.tsx';
import { type Notice, withNotice } from './notices.ts';
import { Shop } from './shop.tsx';
import { SystemNotifications, showSystemNotification } from './system-notifications.tsx';
import type { Connected } from './use-client.ts';

const MOST_TOASTS = 3;
const TOAST_MS = 4500;

export function Push({ url, shop }: { url: string | undefined; shop: Connected }): JSX.Element {
  const [toasts, setToasts] = useState<Notice[]>([]);

  // An offer reaches both customers with one id, and so makes one toast.
  const announce = useCallback((notice: Notice): void => {
    setToasts((shown) => withNotice(shown, notice).slice(0, MOST_TOASTS));
    setTimeout(() => setToasts((shown) => shown.filter(({ id }) => id !== notice.id)), TOAST_MS);
    showSystemNotification(notice);
  }, []);

  return (
    <>
      <div class="pages">
        <Shop {...shop} />
        <Customer url={url} user="ann" onLive={announce} />
        <Customer url={url} user="bob" onLive={announce} />
      </div>
      <p class="aside hint">
        Offers come from the topic's history, and personal messages from an inbox. <SystemNotifications />
      </p>
      <div class="toasts" role="log" aria-label="Notifications">
        {toasts.map((toast) => (
          <NoticeView key={toast.id} notice={toast} isToast />
        ))}
      </div>
    </>
  );
}
