import type { ComponentChildren, JSX, TargetedMouseEvent } from 'preact';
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
 * A button that acts once for each decision. By the second click of a double click, Pause may have become Resume, or a
 * dialog may have put another button under the pointer, so that click does nothing.
 */
export function ActionButton({ act, children, ...attributes }: Props): JSX.Element {
  const [isBusy, setBusy] = useState(false);

  // `detail` counts the clicks in a row, and is 0 for the keyboard.
  async function onClick({ detail }: TargetedMouseEvent<HTMLButtonElement>): Promise<void> {
    if (isBusy || detail > 1) return;
    setBusy(true);
    await Promise.all([act(), detail > 0 && sleep(DOUBLE_CLICK_MS)]);
    setBusy(false);
  }

  // With `disabled` it would lose the focus.
  return (
    <button type="button" {...attributes} aria-disabled={isBusy} onClick={onClick}>
      {children}
    </button>
  );
}
