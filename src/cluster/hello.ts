// The first line that each end of a link sends. After it, the link carries an edge's stream or HTTP.

import { connect, isIPv6, type Socket } from 'node:net';
import { addAbortSignal, type Duplex } from 'node:stream';
import type { BrokerIdentity } from '../admin/processes.ts';
import type { Contact } from '../journal/store.ts';
import { systemClock } from '../runtime/clock.ts';
import { connectWithKey } from './pre-shared-key.ts';

const MAX_LINE_BYTES = 4096;
const ANSWER_WITHIN_MS = 5000;
const NEWLINE = 10;

/** The leader on another machine, or a worker's parent on a Unix socket. */
export type Peer = Contact | { path: string };

export interface StreamHello {
  purpose: 'stream';
  broker: BrokerIdentity;
  /** Only a worker gives this. */
  workerPid?: number | undefined;
  hasAuth: boolean;
}

export type Hello = StreamHello | { purpose: 'http' };

export interface Welcome {
  /** Why the link is closed instead. */
  refusal?: string;
  /** For a stream: after how much silence either end cuts it. */
  silenceMs?: number;
  /** For a stream from another broker: the key for its HTTP links and its workers, which lasts for the leader's term. */
  key?: string | undefined;
}

export function addressOf(peer: Omit<Contact, 'key'> | { path: string }): string {
  if ('path' in peer) return peer.path;
  return `${isIPv6(peer.host) ? `[${peer.host}]` : peer.host}:${peer.port}`;
}

/** Resolves with a paused socket, which `signal` destroys at any later time too. */
export async function dial(peer: Peer, hello: Hello, signal: AbortSignal): Promise<[Socket, Welcome]> {
  const socket = addAbortSignal(signal, 'path' in peer ? connect(peer.path) : connectWithKey(peer));
  try {
    writeLine(socket, hello);
    const welcome = await readLine<Welcome>(socket);
    if (welcome.refusal) throw new Error(welcome.refusal);
    return [socket, welcome];
  } catch (error) {
    socket.destroy();
    // OpenSSL's `message` is several lines of codes.
    const { reason, message } = error as Error & { reason?: string };
    throw new Error(`the link to ${addressOf(peer)} failed: ${reason ?? message}`);
  }
}

export function writeLine(socket: Duplex, line: Hello | Welcome): void {
  socket.write(`${JSON.stringify(line)}\n`);
}

/** Leaves the socket paused, with what followed the line still to be read. Its later errors show only as a close. */
export function readLine<Line extends object>(socket: Duplex): Promise<Line> {
  return new Promise((resolve, reject) => {
    let read = Buffer.alloc(0);
    const alarm = systemClock.after(ANSWER_WITHIN_MS, () => fail(new Error(`no answer in ${ANSWER_WITHIN_MS} ms`)));
    const stop = (): void => {
      alarm.cancel();
      socket.pause().off('data', onData).off('close', onClose);
    };
    const fail = (error: Error): void => {
      stop();
      reject(error);
    };
    const onClose = (): void => fail(new Error('the other end closed it'));
    const onData = (bytes: Buffer): void => {
      read = Buffer.concat([read, bytes]);
      const end = read.indexOf(NEWLINE);
      if (end < 0 && read.length <= MAX_LINE_BYTES) return;
      stop();
      socket.unshift(read.subarray(end + 1));
      try {
        resolve({ ...JSON.parse(read.toString('utf8', 0, Math.max(end, 0))) });
      } catch {
        reject(new Error('the other end is no Hoofbeat broker'));
      }
    };
    socket.on('data', onData).on('close', onClose).on('error', reject);
  });
}
