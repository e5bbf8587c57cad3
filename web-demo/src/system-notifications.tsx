import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { previewOf } from './notice-view.tsx';
import type { Notice } from './notices.ts';

function permission(): NotificationPermission {
  return 'Notification' in window ? Notification.permission : 'denied';
}

export function showSystemNotification({ id, title, text }: Notice): void {
  if (permission() !== 'granted') return;
  try {
    // With the id as its tag, both customers and all open tabs make one notification between them.
    new Notification(title, { body: previewOf(text), tag: id });
  } catch {
    // Chrome on Android allows them only from a service worker. The toast has been shown.
  }
}

export function SystemNotifications(): JSX.Element {
  const [answer, setAnswer] = useState(permission);
  if (answer === 'granted') return <>Messages also show as system notifications.</>;
  if (answer === 'denied') return <>This browser allows no system notifications here.</>;
  return (
    <button type="button" class="link" onClick={() => Notification.requestPermission().then(setAnswer)}>
      Show as system notifications too
    </button>
  );
}
