import type { Frame } from './frames.ts';

const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

export class Message {
  readonly headers: Readonly<Record<string, string>>;
  readonly bytes: Uint8Array;

  constructor(frame: Frame) {
    this.headers = frame.headers;
    this.bytes = frame.body;
  }

  /** The same on every delivery of this message. */
  get id(): string {
    return this.headers['message-id'] as string;
  }

  get destination(): string {
    return this.headers.destination as string;
  }

  /** The body as text. */
  get body(): string {
    return decoder.decode(this.bytes);
  }

  json<Value = unknown>(): Value {
    return JSON.parse(this.body);
  }
}
