import type { Link, TrackedFrame } from '../../src/connections/link.ts';
import { type Head, headBytes, writeHead } from '../../src/frames/head.ts';
import type { Payload } from '../../src/frames/payload.ts';
import type { MemorySocket } from '../support/socket-pair.ts';
import type { Received } from '../support/wire.ts';
import { Violation } from './history.ts';
import { frameReader } from './stream.ts';

const NUL = Buffer.of(0);

/** The frame that a link makes of these. */
export function bytesOf(head: Head, payload?: Payload): Buffer {
  const start = Buffer.alloc(headBytes(head));
  writeHead(head, start, 0);
  return Buffer.concat([start, ...(payload ? [payload.start, payload.rest] : []), NUL]);
}

/**
 * Hears each frame when the broker commits to it. On the socket it may show much later, or never, and by then a
 * message may rightly be with someone else. What does reach the socket must be those frames, in that order.
 * `progress` is told when the socket is given a frame, and when it has taken it. It gets the frame that `hear` gave.
 */
export function tap(
  link: Link,
  socket: MemorySocket,
  guard: (check: () => void) => void,
  hear: (frame: Received) => Received,
  progress: (frame: Received, step: 'offeredAt' | 'writtenAt') => void,
): void {
  const send = link.send.bind(link);
  const close = link.close.bind(link);
  const dropMessages = link.dropMessages.bind(link);
  const write = socket.write.bind(socket) as (...given: unknown[]) => boolean;
  const writev = socket._writev.bind(socket);
  const offered: Received[] = [];
  let unwritten: { frame: Received; tracked?: TrackedFrame }[] = [];
  let tracked: TrackedFrame | undefined;
  let isClosed = false;

  const readSent = frameReader((frame) => {
    unwritten.push({ frame: hear(frame), tracked });
  });
  const readWritten = frameReader(({ head, bytes }) => {
    while (unwritten[0]?.tracked?.state === 'withdrawn') unwritten.shift();
    const due = unwritten.shift()?.frame;
    if (due?.head !== head || !due.bytes.equals(bytes)) throw new Violation('changed', `the socket got ${head}`);
    offered.push(due);
    progress(due, 'offeredAt');
  });
  const readTaken = frameReader(() => progress(offered.shift() as Received, 'writtenAt'));
  const sent = (head: Head, payload?: Payload) => isClosed || guard(() => readSent(bytesOf(head, payload)));

  link.send = (head, payload, given) => {
    tracked = given;
    sent(head, payload);
    tracked = undefined;
    send(head, payload, given);
  };
  link.close = (lastFrame) => {
    if (lastFrame) sent(lastFrame);
    isClosed = true;
    close(lastFrame);
  };
  link.dropMessages = () => {
    unwritten = unwritten.filter(({ frame }) => frame.command !== 'MESSAGE');
    return dropMessages();
  };
  socket.write = (chunk, ...rest: unknown[]) => {
    guard(() => readWritten(Buffer.from(chunk)));
    return write(chunk, ...rest);
  };
  socket._writev = (chunks, done) => {
    const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
    writev(chunks, (error) => {
      if (!error) guard(() => readTaken(bytes));
      done(error);
    });
  };
}
