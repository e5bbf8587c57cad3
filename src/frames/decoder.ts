import Denque from 'denque';
import { StompError } from '../runtime/errors.ts';
import { detachedText, type Frame, type Headers, NO_BYTES, numberHeader, type Version } from './frame.ts';
import { HeaderList } from './header-list.ts';
import { lineEnd, readHeaders, wordAt } from './headers.ts';

const NUL = 0;
const LF = 10;
const CR = 13;
// A header's value is a slice that keeps all the headers' text alive. If that is longer than this, values are copied.
const MAX_SHARED_BYTES = 2048;
// Each name that is added to a list is compared with all before it, so more lines than this go into a Map.
const MOST_LISTED_LINES = 16;

export interface FrameLimits {
  maxFrameBytes: number;
  maxHeaderBytes: number;
}

/** Turns a byte stream into frames. It resumes at any byte, and copies only what spans two chunks. */
export class Decoder {
  /** Undefined until one is agreed. */
  version: Version | undefined = undefined;
  /** The headers of the frame being read, as far as they are known, for an error to quote. */
  headers: Headers | undefined;
  command = '';

  private chunk = NO_BYTES;
  private at = 0;
  private laterChunks: Denque<Buffer> | undefined;
  private laterBytes = 0;
  /** The start of the headers or the body, when it came in earlier chunks. `partialLength` bytes of it are in use. */
  private partial = NO_BYTES;
  private partialLength = 0;
  private lineIsBlank = false;
  private lines = 0;
  private isDiscarding = false;
  private headBytes = 0;
  private contentLength: number | undefined;

  constructor(public limits: FrameLimits) {}

  get heldBytes(): number {
    return this.partial.length + this.chunk.length + this.laterBytes;
  }

  /** The memory that the frame being read has taken so far. */
  get partialBytes(): number {
    return this.partial.length;
  }

  /** The least size that the frame being read can have, or 0 if it is being discarded. */
  get leastFrameBytes(): number {
    if (this.isDiscarding) return 0;
    return this.headers ? this.headBytes + (this.contentLength ?? this.partialLength) : this.partialLength;
  }

  /** Reads past the rest of a frame whose headers have come, and keeps nothing of it. */
  discardFrame(): void {
    this.isDiscarding = true;
    this.partial = NO_BYTES;
  }

  push(chunk: Buffer): void {
    if (this.chunk.length === 0 && this.laterBytes === 0) {
      this.chunk = chunk;
    } else if (chunk.length > 0) {
      this.laterChunks ??= new Denque();
      this.laterChunks.push(chunk);
      this.laterBytes += chunk.length;
    }
  }

  /** The next whole frame, if there is one. Throws a StompError at bad input, and is then of no more use. */
  next(): Frame | undefined {
    while (this.hasInput()) {
      if (!this.headers) {
        this.readHead();
        continue;
      }
      const body = this.contentLength === undefined ? this.readToNul() : this.readCounted(this.contentLength);
      if (!body) continue;
      const frame = { command: this.command, headers: this.headers, body, size: this.headBytes + body.length };
      this.headers = undefined;
      if (!this.isDiscarding) return frame;
      this.isDiscarding = false;
    }
    return undefined;
  }

  private hasInput(): boolean {
    if (this.at < this.chunk.length) return true;
    this.chunk = this.laterChunks?.shift() ?? NO_BYTES;
    this.laterBytes -= this.chunk.length;
    this.at = 0;
    return this.chunk.length > 0;
  }

  private readHead(): void {
    const { chunk } = this;
    if (this.partialLength === 0) {
      // STOMP 1.2, "STOMP Frames" and "Heart-beating": line ends may come between frames.
      while (this.at < chunk.length && (chunk[this.at] === LF || chunk[this.at] === CR)) this.at++;
      this.lineIsBlank = false;
      this.lines = 0;
    }
    const end = this.findBlankLine();
    const size = this.partialLength + (end < 0 ? chunk.length : end) - this.at;
    // STOMP 1.2, "Size Limits": a server may limit headers and bodies, and answers more with an ERROR.
    if (size > this.limits.maxHeaderBytes) {
      const limit = `limits.maxHeaderBytes is ${this.limits.maxHeaderBytes}`;
      throw new StompError('headers-too-large', `The frame's headers are too long: ${limit}. Send less or raise it.`);
    }
    if (end < 0) {
      this.checkSize(size);
      this.savePartial(chunk.length, this.limits.maxHeaderBytes);
      return;
    }
    const text = this.partialLength === 0 ? chunk.toString(undefined, this.at, end) : this.take(end).toString();
    const lineFeed = text.indexOf('\n');
    this.at = end;
    this.headBytes = size;
    this.command = wordAt(text, 0, lineEnd(text, lineFeed));
    this.headers = this.lines <= MOST_LISTED_LINES ? new HeaderList() : new Map();
    readHeaders(text, lineFeed + 1, this.version, this.headers);
    if (size > MAX_SHARED_BYTES) for (const [name, value] of this.headers) this.headers.set(name, detachedText(value));
    this.contentLength = numberHeader(this.headers, 'content-length');
    this.checkSize(size + (this.contentLength ?? 0));
  }

  /** The index just past the blank line, or -1. */
  private findBlankLine(): number {
    const { chunk } = this;
    const end = Math.min(chunk.length, this.at + this.limits.maxHeaderBytes + 1);
    let isBlank = this.lineIsBlank;
    for (let at = this.at; at < end; at++) {
      const byte = chunk[at] as number;
      if (byte > CR) {
        isBlank = false;
      } else if (byte === LF) {
        if (isBlank) return at + 1;
        isBlank = true;
        this.lines++;
      } else if (byte === NUL) {
        throw new StompError('bad-frame', 'A NUL came among the headers. End them with a blank line first.');
      } else if (byte !== CR) {
        isBlank = false;
      }
    }
    this.lineIsBlank = isBlank;
    return -1;
  }

  private readToNul(): Buffer | undefined {
    const end = this.chunk[this.at] === NUL ? this.at : this.chunk.indexOf(NUL, this.at);
    this.checkSize(this.headBytes + this.partialLength + (end < 0 ? this.chunk.length : end) - this.at);
    if (end >= 0) return this.takeBody(end);
    this.savePartial(this.chunk.length, this.limits.maxFrameBytes);
    return undefined;
  }

  /** STOMP 1.2, "Header content-length": that many bytes are read, NULs or not, and a NUL must follow them. */
  private readCounted(length: number): Buffer | undefined {
    const end = this.at + length - this.partialLength;
    if (end >= this.chunk.length) {
      this.savePartial(this.chunk.length, length);
      return undefined;
    }
    if (this.chunk[end] === NUL) return this.takeBody(end);
    throw new StompError(
      'bad-frame',
      `No NUL follows the ${length} bytes of content-length. Count bytes, not characters.`,
    );
  }

  private takeBody(nul: number): Buffer {
    const body = this.take(nul);
    this.at = nul + 1;
    return body;
  }

  /** What was saved, and the chunk up to `end`. */
  private take(end: number): Buffer {
    if (this.partialLength === 0) return end === this.at ? NO_BYTES : this.chunk.subarray(this.at, end);
    this.savePartial(end, 0);
    const bytes = this.partial.subarray(0, this.partialLength);
    this.partial = NO_BYTES;
    this.partialLength = 0;
    return bytes;
  }

  // The buffer grows with the bytes received, so a client cannot claim memory just by stating a large content-length.
  private savePartial(end: number, maxNeeded: number): void {
    const size = this.partialLength + end - this.at;
    if (size > this.partial.length && !this.isDiscarding) {
      const room = size * (size < 1 << 20 ? 8 : 2) >= maxNeeded ? maxNeeded : size * 2;
      const larger = Buffer.allocUnsafeSlow(Math.max(size, room));
      this.partial.copy(larger, 0, 0, this.partialLength);
      this.partial = larger;
    }
    if (!this.isDiscarding) this.chunk.copy(this.partial, this.partialLength, this.at, end);
    this.partialLength = size;
    this.at = end;
  }

  private checkSize(size: number): void {
    const max = this.limits.maxFrameBytes;
    if (size <= max) return;
    const message = `The frame is ${size} bytes or more, and limits.maxFrameBytes allows ${max} here. Send less or raise it.`;
    throw new StompError('frame-too-large', message);
  }
}
