import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';

type WithHandle = Duplex & { _handle?: { fd?: number } | null };

/**
 * Gives the system as much as it takes of the first `length` bytes, and returns how much that was. Going through the
 * stream would add a fifth to a push to many pages. The rest, and any error, are left to the stream. Gives
 * undefined if only the stream can write to this socket.
 */
export function writeAtOnce(socket: WithHandle, bytes: Buffer, length: number): number | undefined {
  // Not a subclass: the descriptor of a TLS socket is below the encryption. On Windows there is none.
  const descriptor = Object.getPrototypeOf(socket) === Socket.prototype ? (socket._handle?.fd ?? -1) : -1;
  if (descriptor < 0 || socket.writableLength > 0) return undefined;
  try {
    return writeSync(descriptor, bytes, 0, length);
  } catch {
    return 0;
  }
}
