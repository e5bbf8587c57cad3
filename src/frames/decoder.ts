import Denque from 'denque';
import { StompError } from '../runtime/errors.ts';
import { type Frame, type Headers, NO_BYTES, numberHeader, type Version } from './frame.ts';
import { HeaderList } from './header-list.ts';
import { addHeader } from './headers.ts';
import { Line, nulAmongHeaders } from './line.ts';
import { LineCache } from './line-cache.ts';

const NUL = 0;
const LF = 10;
const CR = 13;
// Each name that is added to a list is compared with all before it, so more lines than this go into a Map.
const MOST_LISTED_LINES = 16;

const NO_VIEW = viewOf(NO_BYTES);

// All connections share it.
const LINES = new LineCache();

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
  private view = NO_VIEW;
  private at = 0;
  private laterChunks: Denque<Buffer> | undefined;
  private laterBytes = 0;
  /** The start of the headers or the body, when it came in earlier chunks. `partialLength` bytes of it are in use. */
  private partial = NO_BYTES;
  private partialLength = 0;
  private lineIsBlank = false;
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
    this.view = NO_VIEW;
    this.at = 0;
    return this.chunk.length > 0;
  }

  private readHead(): void {
    const { chunk } = this;
    const isResumed = this.partialLength > 0;
    if (!isResumed) {
      // STOMP 1.2, "STOMP Frames" and "Heart-beating": line ends may come between frames.
      while (this.at < chunk.length && (chunk[this.at] === LF || chunk[this.at] === CR)) this.at++;
      this.lineIsBlank = false;
    }
    if (this.view === NO_VIEW) this.view = viewOf(chunk);
    const limit = Math.min(chunk.length, this.at + this.limits.maxHeaderBytes + 1);
    const lines: Line[] = [];
    const end = this.findLines(chunk, this.view, this.at, limit, lines);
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
    this.readHeaders(isResumed ? this.linesOf(this.take(end)) : lines);
    this.at = end;
    this.headBytes = size;
    this.contentLength = numberHeader(this.headers as Headers, 'content-length');
    this.checkSize(size + (this.contentLength ?? 0));
  }

  /** For a head that has been put together from several chunks. */
  private linesOf(head: Buffer): Line[] {
    const lines: Line[] = [];
    this.lineIsBlank = false;
    this.findLines(head, viewOf(head), 0, head.length, lines);
    return lines;
  }

  /** Adds to `lines` as far as a blank one, and gives the index after that, or -1 if there is none before `limit`. */
  private findLines(bytes: Buffer, view: DataView, from: number, limit: number, lines: Line[]): number {
    // A CONNECT's lines are not remembered, since one is a passcode.
    // Nor are those that may be only the end of a line.
    const cache = this.version && this.partialLength === 0 ? LINES : undefined;
    cache?.beginFrame();
    for (let at = from; ; ) {
      let line = cache?.expected(view, at, limit);
      if (!line) {
        const lineFeed = bytes[at] === LF ? at : bytes.indexOf(LF, at);
        const isWhole = lineFeed >= 0 && lineFeed < limit;
        // The first line may have begun in an earlier chunk.
        this.lineIsBlank = (at > from || this.lineIsBlank) && isBlank(bytes, at, isWhole ? lineFeed : limit);
        if (!isWhole && bytes.subarray(at, limit).includes(NUL)) throw nulAmongHeaders();
        if (!isWhole) return -1;
        if (this.lineIsBlank) return lineFeed + 1;
        line = cache ? cache.read(bytes, view, at, lineFeed + 1) : new Line(bytes, at, lineFeed + 1);
      }
      lines.push(line);
      at += line.bytes;
    }
  }

  private readHeaders(lines: Line[]): void {
    const headers = lines.length <= MOST_LISTED_LINES ? new HeaderList() : new Map<string, string>();
    this.command = (lines[0] as Line).asCommand();
    this.headers = headers;
    for (let at = 1; at < lines.length; at++) addHeader(headers, (lines[at] as Line).asHeader(this.version));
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

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

function isBlank(bytes: Buffer, from: number, to: number): boolean {
  for (let at = from; at < to; at++) if (bytes[at] !== CR) return false;
  return true;
}
