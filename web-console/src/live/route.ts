import { queryText } from './api.ts';
import { Store } from './store.ts';

export type Params = Record<string, string | undefined>;

/** The address after the #, so that any view can be reloaded or sent to a colleague. */
export const route = new Store(current());
addEventListener('hashchange', () => route.set(current()));

function current(): { page: string; params: Params } {
  const [, page = '', query] = /^#\/([^?]*)(.*)/s.exec(location.hash) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function hrefOf(page: string, params: Params = {}): string {
  return `#/${page}${queryText(params)}`;
}

/** Changes the present page's filters, and leaves no step in the browser's history. */
export function setParams(changes: Params): void {
  location.replace(hrefOf(route.value.page, { ...route.value.params, ...changes }));
}
