import { StompError } from '../runtime/errors.ts';
import type { Version } from './frame.ts';
import { asWord, type Header, readHeader } from './headers.ts';

const CR = 13;

/** One line of a frame's head: its command, or a header. */
export class Line {
  /** Without its line end. */
  readonly text: string;
  /** With its line end. */
  readonly bytes: number;
  private word: string | undefined = undefined;
  private header: Header | undefined = undefined;
  private version: Version | undefined = undefined;

  /** The line is from `from` up to `to`, which is just after its LF. */
  constructor(source: Buffer, from: number, to: number) {
    // STOMP 1.2, "STOMP Frames": a CR before the LF is optional.
    this.text = source.toString(undefined, from, source[to - 2] === CR ? to - 2 : to - 1);
    this.bytes = to - from;
    if (this.text.includes('\0')) throw nulAmongHeaders();
  }

  asCommand(): string {
    this.word ??= asWord(this.text);
    return this.word;
  }

  asHeader(version: Version | undefined): Header {
    if (this.header && this.version === version) return this.header;
    this.header = readHeader(this.text, version);
    this.version = version;
    return this.header;
  }
}

export function nulAmongHeaders(): StompError {
  return new StompError('bad-frame', 'A NUL came among the headers. End them with a blank line first.');
}
