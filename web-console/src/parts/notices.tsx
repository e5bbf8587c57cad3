import type { JSX } from 'preact';
import { Observable, useObservable } from '../live/observable.ts';
import { ActionButton } from './action-button.tsx';
import { Text, type Tone } from './text.tsx';

export interface Notice {
  text: string;
  tone: Tone;
  /** For work that is under way. It has no `share` while that is not known. */
  progress?: { share?: number; stop?(): unknown };
}

const SUCCESS_SHOWN_MS = 6000;
const MAX_NOTICES = 5;

const notices = new Observable<(Notice & { id: number })[]>([]);
let lastId = 0;

/** A success disappears by itself, and any other waits to be dismissed. Pass the id that it returns to replace a notice. */
export function notify(notice: Notice, id = ++lastId): number {
  const shown = new Map(notices.value.map((one) => [one.id, one])).set(id, { ...notice, id });
  // Work that is under way is never pushed out, since it could then not be stopped.
  notices.set([...shown.values()].filter(({ progress }, at) => progress || at >= shown.size - MAX_NOTICES));
  if (notice.tone === 'good') setTimeout(dismiss, SUCCESS_SHOWN_MS, id);
  return id;
}

export function dismiss(id: number): void {
  notices.set(notices.value.filter((notice) => notice.id !== id));
}

/** Stop is on the left and Dismiss on the right, so a click that comes just too late does not dismiss the result. */
export function Notices(): JSX.Element {
  return (
    <div class="notices" role="status">
      {useObservable(notices).map(({ id, text, tone, progress }) => (
        <div key={id} class={`notice ${tone}`}>
          {progress?.stop && (
            <ActionButton class="quiet" act={progress.stop}>
              Stop
            </ActionButton>
          )}
          <p>
            <Text of={text} />
            {progress && (progress.share === undefined ? <progress /> : <progress value={progress.share} />)}
          </p>
          {!progress && (
            <ActionButton class="quiet" act={() => dismiss(id)}>
              Dismiss
            </ActionButton>
          )}
        </div>
      ))}
    </div>
  );
}
