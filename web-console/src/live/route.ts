import { queryText } from './api.ts';
import { Observable } from './observable.ts';

export type Params = Record<string, string | undefined>;

/** A parameter such as `after.messages` has the cursors of the pages that were turned in that list. */
const CURSORS_PREFIX = 'after.';
/** Cursors are base64url, which has no dot. */
const CURSOR_SEPARATOR = '.';

/** The address after the #, so that any view can be reloaded or sent to a colleague. */
export const route = new Observable(current());
addEventListener('hashchange', () => route.set(current()));

function current(): { page: string; params: Params } {
  const [, page = '', query] = /^#\/([^?]*)(.*)/s.exec(location.hash) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function hrefOf(page: string, params: Params = {}): string {
  return `#/${page}${queryText(params)}`;
}

/** Changes the present page's filters, and leaves no step in the browser's history. Its lists start again. */
export function setParams(changes: Params): void {
  const { params } = route.value;
  if (Object.entries(changes).every(([name, value]) => params[name] === value)) return;
  const filters = Object.entries(params).filter(([name]) => !name.startsWith(CURSORS_PREFIX));
  show('replaceState', { ...Object.fromEntries(filters), ...changes });
}

export function cursorsOf(params: Params, list: string): string[] {
  return params[CURSORS_PREFIX + list]?.split(CURSOR_SEPARATOR) ?? [];
}

/** Turns to another page of a list, as a step that Back undoes. */
export function turnTo(list: string, cursors: string[]): void {
  show('pushState', { ...route.value.params, [CURSORS_PREFIX + list]: cursors.join(CURSOR_SEPARATOR) || undefined });
}

// Setting `location` would change the route only later, and that would undo what was typed in between.
function show(how: 'pushState' | 'replaceState', params: Params): void {
  history[how](null, '', hrefOf(route.value.page, params));
  route.set(current());
}
