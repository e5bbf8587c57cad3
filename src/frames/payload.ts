import { NO_BYTES, type Version } from './frame.ts';
import { readHeaders, writeHeaders } from './headers.ts';

const BACKSLASH = 92;

/** The end of a MESSAGE frame that is the same for every subscriber. It is encoded once and shared. */
export class Payload {
  readonly size: number;
  /** How many queues of unsent frames have it, so that its memory is counted once. */
  holders = 0;
  private older: Partial<Record<Version, Payload>> | undefined;

  /** `start` has `headBytes` of STOMP 1.2 header lines and the blank line. The body is what follows, then `rest`. */
  constructor(
    readonly start: Buffer,
    private readonly headBytes: number,
    readonly rest: Buffer,
    readonly isText: boolean,
  ) {
    this.size = start.length + rest.length;
  }

  get body(): Buffer {
    return this.rest.length > 0 ? this.rest : this.start.subarray(this.headBytes);
  }

  in(version: Version): Payload {
    if (version === '1.2') return this;
    this.older ??= {};
    this.older[version] ??= this.rewritten(version);
    return this.older[version];
  }

  private rewritten(version: Version): Payload {
    const head = this.start.subarray(0, this.headBytes);
    if (!head.includes(BACKSLASH)) return this;
    const lines = Buffer.from(`${writeHeaders(readHeaders(head.toString(), 0, '1.2'), version)}\n`);
    return new Payload(lines, lines.length, this.size > this.headBytes ? this.body : NO_BYTES, this.isText);
  }
}
