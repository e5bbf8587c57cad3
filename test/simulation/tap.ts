import type { Link } from '../../src/sessions/link.ts';
import type { MemorySocket } from '../support/socket-pair.ts';
import type { Received } from '../support/wire.ts';
import { Violation } from './history.ts';
import { frameReader } from './stream.ts';

const NUL = Buffer.of(0);

/**
 * Hears each frame when the broker commits to it. On the socket it may show much later, or never, and by then a
 * message may rightly be with someone else. What does reach the socket must be those frames, in that order.
 */
export function tap(
  link: Link,
  socket: MemorySocket,
  guard: (check: () => void) => void,
  hear: (frame: Received) => void,
): void {
  const send = link.send.bind(link);
  const close = link.close.bind(link);
  const dropMessages = link.dropMessages.bind(link);
  const write = socket.write.bind(socket) as (...given: unknown[]) => boolean;
  let unwritten: Received[] = [];

  const readSent = frameReader((frame) => {
    unwritten.push(frame);
    hear(frame);
  });
  const readWritten = frameReader(({ head, bytes }) => {
    const due = unwritten.shift();
    if (due?.head !== head || !due.bytes.equals(bytes)) throw new Violation('changed', `the socket got ${head}`);
  });
  const sent = (head: string | Buffer, ...rest: Buffer[]) =>
    guard(() => readSent(Buffer.concat([Buffer.from(head), ...rest, NUL])));

  link.send = (head, payload) => {
    sent(head, ...(payload ? [payload.start, payload.rest] : []));
    send(head, payload);
  };
  link.close = (lastFrame) => {
    if (lastFrame) sent(lastFrame);
    close(lastFrame);
  };
  link.dropMessages = () => {
    unwritten = unwritten.filter(({ command }) => command !== 'MESSAGE');
    return dropMessages();
  };
  socket.write = (chunk, ...rest: unknown[]) => {
    guard(() => readWritten(Buffer.from(chunk)));
    return write(chunk, ...rest);
  };
}
