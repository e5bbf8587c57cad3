import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { route, setParams } from '../live/route.ts';

const TYPING_PAUSE_MS = 200;

interface Props {
  label: string;
  /** The part of the page's address that it edits. */
  param?: string;
  /** For text that means nothing until it is whole, such as a selector. */
  waitsForEnter?: boolean;
  /** Is told what the box holds, which may not have been applied yet. */
  onTyped?(text: string): void;
}

/** The `/` key comes here. */
export function Search({ label, param = 'search', waitsForEnter = false, onTyped }: Props): JSX.Element {
  const applied = route.value.params[param] ?? '';
  const [typed, setTyped] = useState(applied);
  const input = useRef<HTMLInputElement>(null);
  const apply = (): void => setParams({ [param]: input.current?.value || undefined });

  // After Back, or any other change of the address, the box says what the list shows.
  useLayoutEffect(() => route.listen(({ params }) => setTyped(params[param] ?? '')), [param]);
  useLayoutEffect(() => onTyped?.(typed), [typed]);

  useLayoutEffect(() => {
    if (typed === applied || (waitsForEnter && typed !== '')) return;
    const timer = setTimeout(apply, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  useEffect(() => {
    function onKey(event: KeyboardEvent): void {
      if (event.key !== '/' || (event.target as Element).closest('input, textarea, select, dialog')) return;
      event.preventDefault();
      input.current?.focus();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);

  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      aria-keyshortcuts="/"
      placeholder={label}
      spellcheck={false}
      value={typed}
      onInput={({ currentTarget }) => setTyped(currentTarget.value)}
      onKeyDown={({ key }) => key === 'Enter' && apply()}
    />
  );
}
