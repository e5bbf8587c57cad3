// The generator shares its cores with the broker, so it keeps bytes in Latin-1 strings, which V8 cuts and joins
// without copying, and it looks for a header only when asked.

export type Headers = Record<string, string | number | boolean | undefined>;

/** Names and values must need no escaping. One that is undefined is left out. */
export function headerLines(headers: Headers): string {
  let lines = '';
  for (const name in headers) if (headers[name] !== undefined) lines += `${name}:${headers[name]}\n`;
  return Buffer.byteLength(lines) === lines.length ? lines : Buffer.from(lines).toString('latin1');
}

export class Frame {
  body = '';

  /** `head` is the command and the header lines, each with its line feed. */
  constructor(readonly head: string) {}

  /** The value as it came, with any escapes, so that it can be sent back as it is. */
  header(name: string): string | undefined {
    return this.after(`\n${name}:`);
  }

  /** Like `header`, for a caller that has the line feed and the colon in place already. */
  after(label: string): string | undefined {
    const at = this.head.indexOf(label);
    return at < 0 ? undefined : this.head.slice(at + label.length, this.head.indexOf('\n', at + 1));
  }
}

/** Gives a function that takes a stream piece by piece, and calls `onFrame` with each whole frame. */
export function frameReader(onFrame: (frame: Frame) => void): (bytes: string) => void {
  let rest = '';
  let needed = 0;
  return (bytes) => {
    const text = rest + bytes;
    let at = 0;
    while (text.length - at > needed) {
      if (text.charCodeAt(at) === 10) {
        at++;
        continue;
      }
      const blank = text.indexOf('\n\n', at);
      if (blank < 0) break;
      const frame = new Frame(text.slice(at, blank + 1));
      const length = frame.after('\ncontent-length:');
      const end = length ? blank + 2 + Number(length) : text.indexOf('\0', blank);
      if (end < 0 || end >= text.length) {
        needed = Math.max(0, end - at);
        break;
      }
      frame.body = text.slice(blank + 2, end);
      at = end + 1;
      needed = 0;
      onFrame(frame);
    }
    rest = text.slice(at);
  };
}
