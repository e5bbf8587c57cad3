import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { sleep } from '../sleep.ts';

const DOUBLE_CLICK_MS = 500;

interface Props {
  act(): unknown;
  class?: string;
  autofocus?: boolean;
  children: ComponentChildren;
}

/**
 * By the second click of a double click, Pause may have become Resume, or a dialog may have put another button under
 * the pointer. `detail` counts the clicks in a row, and is 0 for the keyboard.
 */
export const isRepeatedClick = ({ detail }: MouseEvent): boolean => detail > 1;

/** A button that ignores clicks while its action runs, and the second click of a double click. */
export function ActionButton({ act, children, ...attributes }: Props): JSX.Element {
  const [isBusy, setBusy] = useState(false);

  async function onClick(click: MouseEvent): Promise<void> {
    if (isBusy || isRepeatedClick(click)) return;
    setBusy(true);
    await Promise.all([act(), click.detail > 0 && sleep(DOUBLE_CLICK_MS)]);
    setBusy(false);
  }

  // With `disabled` it would lose the focus.
  return (
    <button type="button" {...attributes} aria-disabled={isBusy} onClick={onClick}>
      {children}
    </button>
  );
}
