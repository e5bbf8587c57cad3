import type { Problem } from '../../../src/admin/api/types.ts';
import { Observable } from './observable.ts';

export type * from '../../../src/admin/api/types.ts';

export type Query = Record<string, string | number | undefined> | [string, string][];

interface Options {
  body?: BodyInit;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** Is sent instead of the stored credentials. */
  authorization?: string;
}

const CREDENTIALS_KEY = 'hoofbeat-credentials';
/** A frozen broker must not leave old figures on show as if they were live. */
export const READ_TIMEOUT_MS = 10_000;
const NO_ANSWER = 'The broker does not answer.';
/** What a proxy answers when it cannot reach the broker. */
const GATEWAY_STATUSES = [502, 503, 504];

/** Counts refused logins. Each means that whoever is signed in must be checked again. */
export const loginRefusals = new Observable(0);

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

/** Stores the `Authorization` header to send, across reloads of this tab. It first clears all that the last user left. */
export function setCredentials(authorization: string | undefined): void {
  // Other pages may share this origin, behind a proxy.
  for (const key of Object.keys(sessionStorage)) if (key.startsWith('hoofbeat-')) sessionStorage.removeItem(key);
  if (authorization) sessionStorage.setItem(CREDENTIALS_KEY, authorization);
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
  const authorization = options?.authorization ?? sessionStorage.getItem(CREDENTIALS_KEY);
  // X-Requested-With keeps the browser's own password prompt away.
  const headers = { 'X-Requested-With': 'console', ...(authorization && { authorization }), ...options?.headers };
  const response = await fetch(`../api${path}${queryText(query)}`, { method, ...options, headers }).catch(noAnswer);
  if (response.ok) return response;
  // Signing in is itself a request for /whoami, and an action may be refused for reasons of its own.
  const shutOut = response.status === 401 || (response.status === 403 && path === '/overview');
  if (shutOut && path !== '/whoami') loginRefusals.set(loginRefusals.value + 1);
  throw await problemIn(response);
}

export async function get<Answer>(path: string, query?: Query, cancel?: AbortSignal): Promise<Answer> {
  const signal = AbortSignal.any([AbortSignal.timeout(READ_TIMEOUT_MS), ...(cancel ? [cancel] : [])]);
  return (await request('GET', path, query, { signal })).json().catch(noAnswer);
}

function noAnswer(): never {
  throw new ApiError(0, NO_ANSWER);
}

/** The port's guard answers in plain text, and a proxy may answer with anything. */
async function problemIn(response: Response): Promise<ApiError> {
  const { status, headers } = response;
  const type = headers.get('content-type') ?? '';
  if (type.startsWith('application/json')) {
    // Some proxies write their own errors in JSON too. Only the broker's have a text as their `code`.
    const { message, code } = (await response.json().catch(noAnswer)) as Problem;
    if (typeof code === 'string') return new ApiError(status, message, code);
  }
  if (GATEWAY_STATUSES.includes(status)) return new ApiError(0, NO_ANSWER);
  if (type.startsWith('text/plain')) return new ApiError(status, await response.text().catch(noAnswer));
  return new ApiError(status, `The request was answered with status ${status}.`);
}
