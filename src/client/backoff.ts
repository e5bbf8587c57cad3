// How long to wait for a broker, and between tries. The bridge keeps the same times.

const FIRST_WAIT_MS = 200;
/** A frozen broker accepts a socket and then says nothing. */
export const HANDSHAKE_MS = 10_000;
/** The first wait for a broker's answer, when there is another to try. */
const FIRST_HANDSHAKE_MS = 2000;
/** A link that ends sooner counts as a failed try, so that a fault which follows every login is not met in a tight loop. */
export const STEADY_MS = 5000;

/** The wait before try number `failures + 1`. Each round of the URLs is made at once, and rounds grow further apart. */
export function reconnectDelay(failures: number, urlCount: number, longest: number, random = Math.random()): number {
  if (failures === 0 || (failures - 1) % urlCount !== 0) return 0;
  const rounds = (failures - 1) / urlCount;
  // The jitter keeps a crowd of clients that lost the broker together from coming back together.
  return Math.min(FIRST_WAIT_MS * 2 ** rounds, longest) * (0.25 + 0.75 * random);
}

/** How long a broker has to answer CONNECT. It doubles after each time-out, so brokers that are merely slow are reached too. */
export function handshakeLimit(timeouts: number, urlCount: number): number {
  return urlCount === 1 ? HANDSHAKE_MS : Math.min(FIRST_HANDSHAKE_MS * 2 ** timeouts, HANDSHAKE_MS);
}
