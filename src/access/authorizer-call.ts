import type { AuthorizeQuestion, AuthorizeSettings } from '../config/settings.ts';
import { StompError } from '../runtime/errors.ts';

const DEFAULT_TTL_MS = 60_000;
const LONGEST_TTL_MS = 24 * 3600_000;
const MOST_ANSWER_BYTES = 16 * 1024;

/** Puts one question to the application. Rejects with `authorization-unavailable` unless it gives a well-formed answer. */
export async function callAuthorizer(
  { url, secret }: Pick<AuthorizeSettings, 'url' | 'secret'>,
  question: AuthorizeQuestion,
  signal: AbortSignal,
): Promise<{ allow: boolean; ttl: number }> {
  try {
    return readAnswer(
      typeof url === 'string' ? await post(url, secret as string, question, signal) : await url(question),
    );
  } catch (error) {
    if (error instanceof AuthorizerUnavailable) throw error;
    if (error instanceof Unusable) throw authorizationUnavailable(error.message);
    // The message goes to the client and the log, and the error's own might quote the URL, the secret or the answer.
    if (typeof url !== 'string') throw authorizationUnavailable('threw an error');
    const { code = 'the request failed' } = Object((error as Error).cause) as { code?: string };
    throw authorizationUnavailable(`could not be reached (${code})`);
  }
}

/** Its message is our own, so it may be passed on to the client, also from an edge that made the call. */
export class AuthorizerUnavailable extends StompError {
  constructor(message: string) {
    super('authorization-unavailable', message);
  }
}

export function authorizationUnavailable(problem: string): StompError {
  return new AuthorizerUnavailable(`The application at auth.authorize ${problem}. Try again shortly.`);
}

/** Says what is wrong with an answer, without quoting it. */
class Unusable extends Error {}

async function post(url: string, secret: string, question: AuthorizeQuestion, signal: AbortSignal): Promise<unknown> {
  const { ok, status, body } = await fetch(url, {
    method: 'POST',
    headers: { authorization: `Bearer ${secret}`, 'content-type': 'application/json' },
    body: JSON.stringify(question),
    // A redirect would take the user's claims to, and the answer from, a server that the config does not name.
    redirect: 'manual',
    signal,
  });
  if (!ok) {
    await body?.cancel();
    throw new Unusable(`answered with status ${status}, not 200`);
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    bytes += chunk.length;
    if (bytes > MOST_ANSWER_BYTES) throw new Unusable(`answered with more than ${MOST_ANSWER_BYTES} bytes`);
    chunks.push(chunk);
  }
  try {
    return JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)));
  } catch {
    throw new Unusable('answered with something that is not JSON');
  }
}

function readAnswer(answer: unknown): { allow: boolean; ttl: number } {
  const { allow, ttl: given } = Object(answer) as { allow?: unknown; ttl?: unknown };
  const ttl = given ?? DEFAULT_TTL_MS;
  if (typeof allow !== 'boolean') throw new Unusable('answered without "allow" as true or false');
  if (!allow) return { allow, ttl: 0 };
  if (typeof ttl !== 'number' || !(ttl >= 0))
    throw new Unusable('answered with a "ttl" that is no number of milliseconds');
  return { allow, ttl: Math.min(ttl, LONGEST_TTL_MS) };
}
