import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Notice } from './notices.ts';

const PREVIEW_LENGTH = 160;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });
const characters = new Intl.Segmenter();

/** Cuts between whole characters, since one emoji can be a dozen code units. */
export function previewOf(text: string): string {
  if (text.length <= PREVIEW_LENGTH) return text;
  return `${text.slice(0, characters.segment(text).containing(PREVIEW_LENGTH)?.index)}…`;
}

/** Anyone may send to the topic, so the body is shown as the text that it is, whatever it holds. */
export function NoticeView({ notice, isToast }: { notice: Notice; isToast?: boolean }): JSX.Element {
  const [isWhole, setWhole] = useState(false);
  const preview = previewOf(notice.text);
  return (
    <div class="notice" data-kind={notice.kind}>
      <span class="glyph" aria-hidden="true">
        {notice.kind === 'offer' ? '%' : '@'}
      </span>
      <p class="meta">
        <b>{notice.title}</b>
        {notice.isCaughtUp && <span class="tag">caught up</span>}
        <time>{clock.format(notice.sentAt)}</time>
      </p>
      <p class="text" dir="auto">
        {isWhole ? notice.text : preview}
      </p>
      {!isToast && preview !== notice.text && (
        <button type="button" class="link" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? 'Show less' : 'Read on'}
        </button>
      )}
    </div>
  );
}
