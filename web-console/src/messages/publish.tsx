import type { JSX, TargetedSubmitEvent } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { outcomeText } from '../../../src/admin/outcomes.ts';
import { ApiError, get, type Published, request } from '../live/api.ts';
import { refresh } from '../live/poll.ts';
import { ActionButton, isRepeatedClick } from '../parts/action-button.tsx';
import { Dialog } from '../parts/dialog.tsx';
import { notify } from '../parts/notices.tsx';
import { Problem } from '../parts/text.tsx';
import { randomId } from '../random-id.ts';
import { looksLikeJson } from './body-formats.ts';

/** What the form's fields hold. */
type Draft = Record<'destination' | 'headers' | 'body', string>;

const KEY_HEADERS = ['idempotency-key', '_AMQ_DUPL_ID'];
const ANSWER_TIMEOUT_MS = 10_000;
const MAYBE_STORED =
  "The broker did not answer, so the message may have been stored. Choose Publish again: within the destination's dedupWindow, it is stored only once.";

export function PublishButton({ destination }: { destination: string }): JSX.Element {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button type="button" aria-haspopup="dialog" onClick={() => setOpen(true)}>
        Publish
      </button>
      {open && <PublishForm destination={destination} onClose={() => setOpen(false)} />}
    </>
  );
}

/** A refusal leaves the form open, with what was typed. Closing it cancels what can still be cancelled. */
function PublishForm({ destination, onClose }: { destination: string; onClose(): void }): JSX.Element {
  const [problem, setProblem] = useState<string>();
  const [sending, setSending] = useState(false);
  const [closed] = useState(() => new AbortController());
  useLayoutEffect(() => () => closed.abort(), []);
  /** The idempotency key of each draft that has been tried, so that trying it again stores nothing twice. */
  const keys = useRef(new Map<string, string>()).current;

  async function publish(event: TargetedSubmitEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    if (sending) return;
    const field = (name: string): string => (event.currentTarget.elements.namedItem(name) as HTMLInputElement).value;
    const draft = { destination: field('destination'), headers: field('headers'), body: field('body') };
    const text = JSON.stringify(draft);
    const key = keys.get(text) ?? randomId();
    keys.set(text, key);
    setSending(true);
    setProblem(undefined);
    try {
      await send(draft, key, closed.signal);
      if (!closed.signal.aborted) onClose();
    } catch (error) {
      setProblem((error as Error).message);
      setSending(false);
    }
    refresh();
  }

  return (
    <Dialog title="Publish a message" onClose={onClose}>
      <form onSubmit={publish}>
        <label>
          Destination
          <input
            name="destination"
            defaultValue={destination}
            placeholder="/queue/orders"
            spellcheck={false}
            required
          />
        </label>
        <label>
          Headers, one to a line
          <textarea name="headers" rows={2} placeholder="priority:9" spellcheck={false} />
        </label>
        <label>
          Body
          <textarea name="body" rows={7} spellcheck={false} autofocus={destination !== ''} />
        </label>
        <Problem text={problem} />
        <footer class="controls">
          <ActionButton act={onClose}>Cancel</ActionButton>
          <button
            type="submit"
            class="primary"
            aria-disabled={sending}
            onClick={(click) => isRepeatedClick(click) && click.preventDefault()}
          >
            {sending ? 'Publishing…' : 'Publish'}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

/** Tells what became of the message, or throws what the form should show. */
async function send(draft: Draft, key: string, cancelled: AbortSignal): Promise<void> {
  const headers = headersIn(draft.headers);
  const hasOwnKey = headers.some(([name, value]) => value && KEY_HEADERS.includes(name));
  if (!hasOwnKey) headers.unshift(['idempotency-key', key]);
  const type = looksLikeJson(draft.body, false) ? 'application/json' : 'text/plain;charset=utf-8';

  // A broker that hangs obeys a request once it wakes, cancelled or not. So the message goes only to one that answers.
  await get('/whoami', {}, cancelled);
  let published: Published;
  try {
    const response = await request('POST', '/messages', [['destination', draft.destination], ...headers], {
      body: new Blob([draft.body], { type }),
      headers: { Prefer: 'return=representation' },
      signal: AbortSignal.any([cancelled, AbortSignal.timeout(ANSWER_TIMEOUT_MS)]),
    });
    published = await response.json();
  } catch (error) {
    if (error instanceof ApiError && error.status !== 0) throw error;
    if (cancelled.aborted) {
      const text = `The message to ${draft.destination} had left when you cancelled, so it may have been published.`;
      notify({ text, tone: 'warn' });
    }
    throw new Error(MAYBE_STORED);
  }

  const { destinations } = published;
  const isRepeat = !hasOwnKey && destinations.every(({ outcome }) => outcome === 'duplicate');
  const isGood =
    isRepeat || destinations.every(({ outcome }) => ['published', 'scheduled', 'cancelled'].includes(outcome));
  const text = isRepeat
    ? `It was already published to ${destinations.map(({ name }) => name).join(', ')}, so this duplicate was not stored.`
    : destinations.map(outcomeText).join(' ');
  notify({ text, tone: isGood ? 'good' : 'warn' });
}

function headersIn(text: string): [string, string][] {
  return text.split('\n').flatMap((line, at) => {
    if (line.trim() === '') return [];
    const colon = line.indexOf(':');
    const name = line.slice(0, Math.max(colon, 0)).trim();
    if (!name) throw new Error(`Line ${at + 1} of the headers is not of the form name:value.`);
    return [[name, line.slice(colon + 1).trim()]];
  });
}
