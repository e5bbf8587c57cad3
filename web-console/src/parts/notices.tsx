import type { JSX } from 'preact';
import { Store, useStore } from '../live/store.ts';
import { Text, type Tone } from './text.tsx';

interface Notice {
  text: string;
  tone: Tone;
  /** For work that is under way. */
  progress?: { share: number; stop(): void };
}

const GOOD_NEWS_MS = 6000;
const MAX_NOTICES = 5;

const notices = new Store<(Notice & { id: number })[]>([]);
let lastId = 0;

/** Good news goes by itself, and the rest waits to be dismissed. Pass the id that it returns to replace a notice. */
export function notify(notice: Notice, id = ++lastId): number {
  const shown = new Map(notices.value.map((one) => [one.id, one])).set(id, { ...notice, id });
  notices.set([...shown.values()].slice(-MAX_NOTICES));
  if (notice.tone === 'good') setTimeout(dismiss, GOOD_NEWS_MS, id);
  return id;
}

export function dismiss(id: number): void {
  notices.set(notices.value.filter((notice) => notice.id !== id));
}

export function Notices(): JSX.Element {
  return (
    <div class="notices" role="status">
      {useStore(notices).map(({ id, text, tone, progress }) => (
        <div key={id} class={`notice ${tone}`}>
          <p>
            <Text of={text} />
            {progress && <progress value={progress.share} />}
          </p>
          <button type="button" class="quiet" onClick={progress?.stop ?? (() => dismiss(id))}>
            {progress ? 'Stop' : 'Dismiss'}
          </button>
        </div>
      ))}
    </div>
  );
}
