import type { Shared } from '../runtime/memory.ts';
import type { Slab } from '../runtime/slabs.ts';
import { NO_SLAB } from '../runtime/slabs.ts';
import type { Version } from './frame.ts';
import { readHeaders, writeHeaders } from './headers.ts';

const BACKSLASH = 92;
const OBJECT_BYTES = 200;

/** The end of a MESSAGE frame that is the same for every subscriber. It is encoded once and shared. */
export class Payload implements Shared {
  readonly size: number;
  /** How many outboxes and buffers hold it, so that its memory is counted once. */
  holders = 0;
  /** While it has holders, the frame that an outbox last made of it, for other outboxes to share. */
  latestFrame: object | undefined = undefined;
  private older: Partial<Record<Version, Payload>> | undefined;

  /** `start` has `headBytes` of STOMP 1.2 header lines and the blank line. The body is what follows, then `rest`. */
  constructor(
    readonly start: Buffer,
    private readonly headBytes: number,
    readonly rest: Buffer,
    readonly isText: boolean,
    readonly slab: Slab = NO_SLAB,
  ) {
    this.size = start.length + rest.length;
  }

  get ownBytes(): number {
    return OBJECT_BYTES + (this.slab === NO_SLAB ? this.size : this.rest.length);
  }

  get body(): Buffer {
    return this.rest.length > 0 ? this.rest : this.start.subarray(this.headBytes);
  }

  /** The same, with the headers escaped for a client of that version. */
  in(version: Version): Payload {
    if (version === '1.2') return this;
    this.older ??= {};
    this.older[version] ??= this.rewritten(version);
    return this.older[version];
  }

  private rewritten(version: Version): Payload {
    const head = this.start.subarray(0, this.headBytes);
    if (!head.includes(BACKSLASH)) return this;
    const lines = `${writeHeaders(readHeaders(head.toString(), '1.2'), version)}\n`;
    const smallBody = this.start.subarray(this.headBytes);
    const start = Buffer.allocUnsafeSlow(Buffer.byteLength(lines) + smallBody.length);
    const headBytes = start.write(lines);
    start.set(smallBody, headBytes);
    return new Payload(start, headBytes, this.rest, this.isText);
  }
}
