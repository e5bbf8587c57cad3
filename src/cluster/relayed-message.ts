import { detached, type Headers, NO_BYTES } from '../frames/frame.ts';
import { readHeaders } from '../frames/headers.ts';
import { Payload } from '../frames/payload.ts';
import { parseAddress } from '../names/address.ts';
import type { Slabs } from '../runtime/slabs.ts';
import type { Publication, TopicMessage } from '../topics/topics.ts';
import { BadRecord, type RecordWriter, type StreamRecord, wellFormed } from './records.ts';

const BLANK_LINE = Buffer.from('\n\n');

/** A topic's message at an edge. Its headers are parsed only if a selector asks for one. */
class RelayedMessage implements TopicMessage {
  private headers: Headers | undefined = undefined;

  constructor(
    readonly payload: Payload,
    private readonly headBytes: number,
    readonly failures: number,
    readonly isRedelivered: boolean,
  ) {}

  get id(): string {
    return this.header('message-id') as string;
  }

  get size(): number {
    return this.payload.size;
  }

  header(name: string): string | undefined {
    if (name === 'JMSXDeliveryCount') return String(this.failures + 1);
    if (name === 'redelivered') return this.isRedelivered ? 'true' : undefined;
    this.headers ??= readHeaders(this.payload.start.toString(undefined, 0, this.headBytes), '1.2');
    return this.headers.get(name);
  }

  /** The leader relays none that has. */
  hasExpired(): boolean {
    return false;
  }
}

export function writePublication(record: RecordWriter, publication: Publication): void {
  const { address, message, number, isKept, senderId = '' } = publication;
  const { payload } = message;
  record.text(address.full).text(senderId).number(number).flag(isKept);
  record.count(message.failures).flag(message.isRedelivered).flag(payload.isText);
  record.count(payload.start.length).bytes(payload.start).bytes(payload.rest);
}

export function readPublication(record: StreamRecord, slabs: Slabs): Publication {
  const name = record.text();
  const address = wellFormed(() => parseAddress(name));
  const [senderId, number, isKept] = [record.text() || undefined, record.number(), record.flag()];
  const [failures, isRedelivered] = [record.count(), record.flag()];
  const { payload, headBytes } = readPayload(record, slabs);
  const message = new RelayedMessage(payload, headBytes, failures, isRedelivered);
  return { address, message, number, isKept, senderId };
}

/** Reads the fields that end a `publication` or a `message`. A copy keeps no more memory alive than it is charged for. */
export function readPayload(record: StreamRecord, slabs: Slabs): { payload: Payload; headBytes: number } {
  const isText = record.flag();
  const start = slabs.copy(record.bytes(record.count()));
  const headBytes = headBytesOf(start);
  const rest = record.unreadBytes > 0 ? detached(record.bytes()) : NO_BYTES;
  return { payload: new Payload(start, headBytes, rest, isText, slabs.latest), headBytes };
}

function headBytesOf(start: Buffer): number {
  const blankLine = start.indexOf(BLANK_LINE);
  if (blankLine < 0) throw new BadRecord('A message has no end to its headers.');
  return blankLine + BLANK_LINE.length;
}
