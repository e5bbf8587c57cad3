import { decoder, encoder, type Frame } from './frames.ts';

export class Message {
  readonly #frame: Frame;
  #headers: Record<string, string> | undefined;
  #bytes: Uint8Array | undefined;

  constructor(frame: Frame) {
    this.#frame = frame;
  }

  /** The same on every delivery of this message. */
  get id(): string {
    return this.#frame.header('message-id') as string;
  }

  get destination(): string {
    return this.#frame.header('destination') as string;
  }

  get headers(): Readonly<Record<string, string>> {
    this.#headers ??= this.#frame.headers();
    return this.#headers;
  }

  /** The body as text. */
  get body(): string {
    const { body } = this.#frame;
    return typeof body === 'string' ? body : decoder.decode(body);
  }

  get bytes(): Uint8Array {
    const { body } = this.#frame;
    this.#bytes ??= typeof body === 'string' ? encoder.encode(body) : body;
    return this.#bytes;
  }

  json<Value = unknown>(): Value {
    return JSON.parse(this.body);
  }

  /** What a logger shows of it. */
  toJSON(): Pick<Message, 'headers' | 'body'> {
    return { headers: this.headers, body: this.body };
  }

  /** What Node's `console.log` shows of it. */
  [Symbol.for('nodejs.util.inspect.custom')](): unknown {
    return this.toJSON();
  }
}
