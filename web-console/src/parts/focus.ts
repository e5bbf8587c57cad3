/**
 * An action often removes the row whose button began it, and the browser then drops the focus. This gives it to the
 * control that last had it outside a dialog or, if that has gone, to its table or the page's heading.
 */
export function keepFocus(root: HTMLElement): void {
  let focused: Element | undefined;
  let places: (HTMLElement | null)[] = [];

  root.addEventListener('focusin', ({ target }) => {
    const element = target as HTMLElement;
    focused = element;
    if (!element.closest('dialog')) places = [element, element.closest('table')];
  });

  new MutationObserver(() => {
    if (!focused || focused.isConnected || document.activeElement !== document.body) return;
    (places.find((place) => place?.isConnected) ?? root.querySelector('h1'))?.focus({ preventScroll: true });
  }).observe(root, { childList: true, subtree: true });
}
