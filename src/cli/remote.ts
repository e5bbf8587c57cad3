import type { IncomingMessage } from 'node:http';
import { unescape as percentDecode } from 'node:querystring';
import { buffer, json as readJson, text as readText } from 'node:stream/consumers';
import type { Page, Problem } from '../admin/api/types.ts';
import { quote } from '../runtime/errors.ts';
import { Failure } from './failure.ts';

/** The options of every command that talks to a running broker. */
export interface RemoteOptions {
  url: string;
  user?: string;
  password?: string;
  token?: string;
  json?: boolean;
}

/** The options that choose among a queue's messages. */
export interface FilterOptions {
  selector?: string;
  delayed?: boolean;
  origin?: string;
  subscription?: string;
  cause?: string;
  search?: string;
}

export function filterIn({ selector, delayed, origin, subscription, cause, search }: FilterOptions): Query {
  return { selector, delayed, origin, subscription, cause, search };
}

export type Query = Record<string, string | number | boolean | string[] | undefined>;
type Method = 'GET' | 'POST' | 'DELETE';

// A working broker is never silent for this long: jobs are polled, and a tail sends blank lines.
const SILENCE_MS = 60_000;
const PAGE_ITEMS = 500;
// Only a publication has a body, and without this its answer would be empty.
const WANTS_RESULT = { Prefer: 'return=representation' };

/** The broker has answered that it did not do what was asked. */
export class Refusal extends Failure {}

/** A running broker's HTTP API. It uses node:http, since loading fetch takes longer than most commands run. */
export class Remote {
  private readonly base: URL;
  private readonly authorization: string | undefined;

  constructor({ url, user, password, token }: RemoteOptions) {
    this.base = baseOf(url);
    // Unlike decodeURIComponent, this takes a % that begins no escape as itself.
    const login = user ?? percentDecode(this.base.username);
    const passcode = password ?? percentDecode(this.base.password);
    this.base.username = this.base.password = '';
    if (login) this.authorization = `Basic ${Buffer.from(`${login}:${passcode}`).toString('base64')}`;
    else if (token) this.authorization = `Bearer ${token.trim()}`;
  }

  /** Resolves with a successful response, still to be read. `route` is what follows `/api/`. */
  async open(method: Method, route: string, query: Query = {}, body?: Buffer): Promise<IncomingMessage> {
    const { request } = await (this.base.protocol === 'https:' ? import('node:https') : import('node:http'));
    const headers = { ...(this.authorization && { Authorization: this.authorization }), ...(body && WANTS_RESULT) };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = request(this.urlOf(route, query), { method, headers, timeout: SILENCE_MS }, resolve);
      sent.on('timeout', () => sent.destroy(new Error(`no answer for ${SILENCE_MS / 1000} seconds`)));
      sent.on('error', (error) => reject(this.lost(error))).end(body);
    });
    if ((response.statusCode as number) < 300) return response;
    throw await this.refusalOf(response);
  }

  async call<Answer>(method: Method, route: string, query?: Query, body?: Buffer): Promise<Answer> {
    const response = await this.open(method, route, query, body);
    return (await readJson(response).catch((error: Error) => {
      throw error instanceof SyntaxError ? this.notHoofbeat(response) : this.lost(error);
    })) as Answer;
  }

  async download(route: string, query: Query): Promise<Buffer> {
    return buffer(await this.open('GET', route, query)).catch((error: Error) => {
      throw this.lost(error);
    });
  }

  /** For the routes that answer with nothing. */
  async act(method: Method, route: string, query: Query): Promise<void> {
    const response = (await this.open(method, route, query)).resume();
    if (response.statusCode !== 204) throw this.notHoofbeat(response);
  }

  /** The first `max` items of a list, a page at a time. `onMore` is called if the list has more. */
  async *pages<Item>(route: string, query: Query, max = Infinity, onMore?: () => void): AsyncGenerator<Item[]> {
    let { after } = query;
    for (let left = max; left > 0; ) {
      const limit = Math.min(left, PAGE_ITEMS);
      const { items, next } = await this.call<Page<Item>>('GET', route, { limit, ...query, after });
      yield items;
      if (next === null) return;
      after = next;
      left -= items.length;
    }
    if (!onMore) return;
    // A page that ran out of time has a `next` even if nothing after it matches.
    for await (const items of this.pages(route, { ...query, after }, 1)) if (items.length > 0) onMore();
  }

  /** What to throw when the connection fails, before or during a response. */
  lost({ code, message }: NodeJS.ErrnoException): Failure {
    const cause = code === 'ECONNREFUSED' ? 'nothing is listening there' : message.trim() || code;
    return new Failure(
      'unreachable',
      `Cannot reach the broker at ${this.base.origin}: ${cause}. Check that it runs, and that --url is its HTTP address.`,
    );
  }

  private urlOf(route: string, query: Query): URL {
    const url = new URL(`api/${route}`, this.base);
    for (const [name, values] of Object.entries(query)) {
      for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
    }
    return url;
  }

  private async refusalOf(response: IncomingMessage): Promise<Failure> {
    const { statusCode: status } = response;
    // The checks of Host and Origin come before the API, and refuse in plain text.
    if (status === 403 && response.headers['content-type']?.startsWith('text/plain')) {
      return new Failure('denied', (await readText(response).catch(() => 'The request was refused.')).trim());
    }
    const problem = (await readJson(response).catch(() => undefined)) as Partial<Problem> | undefined;
    if (!problem?.code || typeof problem.message !== 'string') return this.notHoofbeat(response);
    if (status === 401 && !this.authorization) {
      return new Failure('denied', 'This broker needs a login. Give --user and HOOFBEAT_PASSWORD, or HOOFBEAT_TOKEN.');
    }
    if (status === 401 || status === 403) return new Failure('denied', problem.message);
    if (status === 503) return new Failure('unreachable', problem.message);
    return new (status === 500 ? Failure : Refusal)('failed', problem.message);
  }

  private notHoofbeat({ statusCode }: IncomingMessage): Failure {
    return new Failure(
      'unreachable',
      `${this.base.href} answered ${statusCode}, but not as the API does. Give --url the HTTP port, 8161 by default.`,
    );
  }
}

function baseOf(text: string): URL {
  const url = URL.parse(`${text.includes('://') ? '' : 'http://'}${text.replace(/\/*$/, '/')}`);
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  const shown = quote(text.replace(/[^/]*@/, ''));
  throw new Failure('usage', `--url is ${shown}. Give the broker's HTTP address, such as http://127.0.0.1:8161.`);
}
