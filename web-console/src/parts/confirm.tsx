import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { whole } from '../format.ts';
import { Observable, useObservable } from '../live/observable.ts';
import { route } from '../live/route.ts';
import { ActionButton } from './action-button.tsx';
import { Dialog } from './dialog.tsx';
import { TextFacts } from './facts.tsx';

export interface Question {
  title: string;
  /** What exactly it would act on, as label and value. */
  subject: Record<string, string | undefined>;
  consequence: string;
  /** Absent if there is nothing to act on. */
  verb?: string;
  harmless?: boolean;
  /** Text that must be typed first. */
  field?: { label: string; placeholder: string };
  /** Resolves to the text of a notice, or to nothing if it shows its own. */
  act(typed: string): Promise<string | undefined>;
}

/** Counts what an action would take, and then words the question. */
export type Counting = (signal: AbortSignal, onProgress: (count: number) => void) => Promise<Question>;

interface Asked {
  /** Absent while the count is under way. */
  question?: Question;
  countedSoFar?: number;
  answer(typed: string | undefined): void;
}

const asked = new Observable<Asked | undefined>(undefined);

/** Resolves to the confirmed action, ready to run, or to nothing. Leaving the page or changing its filters cancels. */
export async function confirmed(given: Question | Counting): Promise<(() => Promise<string | undefined>) | undefined> {
  if (asked.value) return undefined;
  const closed = new AbortController();
  const address = location.href;
  const stopListening = route.listen(() => location.href !== address && asked.value?.answer(undefined));
  try {
    return await new Promise((resolve, reject) => {
      const show = (question?: Question, countedSoFar?: number): void => {
        const answer = (typed?: string): void =>
          resolve(question && typed !== undefined ? () => question.act(typed) : undefined);
        if (!closed.signal.aborted) asked.set({ question, countedSoFar, answer });
      };
      if (typeof given !== 'function') return show(given);
      show();
      given(closed.signal, (count) => show(undefined, count)).then(show, reject);
    });
  } finally {
    closed.abort();
    stopListening();
    asked.set(undefined);
  }
}

export function Confirmation(): JSX.Element | undefined {
  const now = useObservable(asked);
  return now && <ConfirmationDialog {...now} />;
}

/** Cancel comes first and has the focus, so that a stray Enter destroys nothing. */
function ConfirmationDialog({ question, countedSoFar, answer }: Asked): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current?.focus(), [question]);
  const cancel = (): void => answer(undefined);
  const confirm = (): unknown => input.current?.reportValidity() !== false && answer(input.current?.value.trim() ?? '');
  function onFieldKey(event: KeyboardEvent): void {
    if (event.key !== 'Enter' || event.isComposing) return;
    // The key would otherwise press the button that gets the focus back.
    event.preventDefault();
    confirm();
  }
  const { title = 'Counting…', subject = {}, field, verb, harmless } = question ?? {};
  return (
    <Dialog title={title} onClose={cancel}>
      {question && <TextFacts of={subject} />}
      {field && (
        <label>
          {field.label}
          <input ref={input} placeholder={field.placeholder} spellcheck={false} required onKeyDown={onFieldKey} />
        </label>
      )}
      <p role="status">{question?.consequence ?? `${whole(countedSoFar ?? 0)} so far.`}</p>
      <footer class="controls">
        <ActionButton autofocus act={cancel}>
          {question && !verb ? 'Close' : 'Cancel'}
        </ActionButton>
        {verb && (
          <ActionButton class={harmless ? 'primary' : 'primary danger'} act={confirm}>
            {verb}
          </ActionButton>
        )}
      </footer>
    </Dialog>
  );
}
