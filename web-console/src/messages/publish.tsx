import type { JSX, TargetedSubmitEvent } from 'preact';
import { useState } from 'preact/hooks';
import { request } from '../live/api.ts';
import { refresh } from '../live/poll.ts';
import { Dialog } from '../parts/dialog.tsx';
import { notify } from '../parts/notices.tsx';
import { Problem } from '../parts/text.tsx';
import { looksLikeJson } from './layouts.ts';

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

/** A refusal leaves the form open, with what was typed. */
function PublishForm({ destination, onClose }: { destination: string; onClose(): void }): JSX.Element {
  const [problem, setProblem] = useState<string>();
  const [sending, setSending] = useState(false);

  async function publish(event: TargetedSubmitEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    if (sending) return;
    const field = (name: string): string => (event.currentTarget.elements.namedItem(name) as HTMLInputElement).value;
    const text = field('body');
    const type = looksLikeJson(text, false) ? 'application/json' : 'text/plain;charset=utf-8';
    setSending(true);
    try {
      const query: [string, string][] = [['destination', field('destination')], ...headersIn(field('headers'))];
      await request('POST', '/messages', query, { body: new Blob([text], { type }) });
      notify({ text: 'Published.', tone: 'good' });
      onClose();
      refresh();
    } catch (error) {
      setProblem((error as Error).message);
      setSending(false);
    }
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
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <button type="submit" class="primary" aria-disabled={sending}>
            Publish
          </button>
        </footer>
      </form>
    </Dialog>
  );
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
