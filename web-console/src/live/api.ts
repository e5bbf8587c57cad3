import type { Problem } from '../../../src/admin/api/types.ts';
import { Store } from './store.ts';

export type * from '../../../src/admin/api/types.ts';

export type Query = Record<string, string | number | undefined> | [string, string][];

interface Options {
  body?: BodyInit;
  signal?: AbortSignal;
}

const CREDENTIALS_KEY = 'hoofbeat-credentials';
/** A frozen broker must not leave old figures on show as if they were live. */
const READ_TIMEOUT_MS = 10_000;

/** Counts refused logins. Each means that whoever is signed in must be checked again. */
export const refusals = new Store(0);

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The `Authorization` header to send, which this tab keeps across reloads. */
export function setCredentials(authorization: string | undefined): void {
  if (authorization) sessionStorage.setItem(CREDENTIALS_KEY, authorization);
  else sessionStorage.removeItem(CREDENTIALS_KEY);
}

export function hasCredentials(): boolean {
  return sessionStorage.getItem(CREDENTIALS_KEY) !== null;
}

/** An empty value is kept: `cause=` chooses the dead letters with no cause, where leaving it out chooses all. */
export function queryText(query: Query): string {
  const given = (Array.isArray(query) ? query : Object.entries(query)).filter(([, value]) => value !== undefined);
  return given.length === 0 ? '' : `?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

export async function request(method: string, path: string, query: Query = {}, options?: Options): Promise<Response> {
  const authorization = sessionStorage.getItem(CREDENTIALS_KEY);
  // X-Requested-With keeps the browser's own password prompt away.
  const headers = { 'X-Requested-With': 'console', ...(authorization && { authorization }) };
  const response = await fetch(`../api${path}${queryText(query)}`, { method, headers, ...options }).catch(() => {
    throw new ApiError(0, 'The broker does not answer.');
  });
  if (response.ok) return response;
  // Signing in is itself a request for /whoami, and an action may be refused for reasons of its own.
  const shutOut = response.status === 401 || (response.status === 403 && path === '/overview');
  if (shutOut && path !== '/whoami') refusals.set(refusals.value + 1);
  throw new ApiError(response.status, await problemIn(response));
}

export async function get<Answer>(path: string, query?: Query, cancel?: AbortSignal): Promise<Answer> {
  const signal = AbortSignal.any([AbortSignal.timeout(READ_TIMEOUT_MS), ...(cancel ? [cancel] : [])]);
  return (await request('GET', path, query, { signal })).json();
}

/** The port's guard answers in plain text, and a proxy may answer with anything. */
async function problemIn(response: Response): Promise<string> {
  const type = response.headers.get('content-type') ?? '';
  if (type.startsWith('application/json')) return ((await response.json()) as Problem).message;
  return type.startsWith('text/plain') ? response.text() : `The request was answered with status ${response.status}.`;
}
