import type { JSX } from 'preact';
import { useEffect } from 'preact/hooks';
import { route } from '../live/route.ts';
import { Store, useStore } from '../live/store.ts';
import { Dialog } from './dialog.tsx';
import { Facts } from './facts.tsx';
import { Text } from './text.tsx';

export interface Question {
  title: string;
  /** What exactly it would act on, as label and value. */
  subject: Record<string, string | undefined>;
  consequence: string;
  verb: string;
  harmless?: boolean;
}

const asked = new Store<(Question & { answer(yes: boolean): void }) | undefined>(undefined);

export async function confirmed(question: Question): Promise<boolean> {
  const yes = await new Promise<boolean>((answer) => asked.set({ ...question, answer }));
  asked.set(undefined);
  return yes;
}

/** Cancel comes first and has the focus, so that a stray Enter destroys nothing. */
export function Confirmation(): JSX.Element | undefined {
  const question = useStore(asked);
  const { page } = useStore(route);
  useEffect(() => () => asked.value?.answer(false), [page]);
  if (!question) return undefined;
  const { title, subject, consequence, verb, harmless, answer } = question;
  const given = Object.entries(subject).filter(([, value]) => value !== undefined);
  return (
    <Dialog title={title} onClose={() => answer(false)}>
      <Facts of={given.map(([label, value]) => [label, <Text key={label} of={value} />])} />
      <p>{consequence}</p>
      <footer class="controls">
        <button type="button" autofocus onClick={() => answer(false)}>
          Cancel
        </button>
        <button type="button" class={harmless ? 'primary' : 'primary danger'} onClick={() => answer(true)}>
          {verb}
        </button>
      </footer>
    </Dialog>
  );
}
