import { randomBytes } from 'node:crypto';

const DIGITS = 10;
const OFFSETS = 1 << 22;
// Random, so that a store which compresses gains no more than it would on real data.
const FILLER = randomBytes(OFFSETS * 1.5).toString('base64');

/** Numbers each body that is sent, and checks that each of `copies` readers gets it once and unchanged. */
export class Ledger {
  sent = 0;
  /** First deliveries only. */
  received = 0;
  private repeated = 0;
  private damaged = 0;
  private seen = new Uint8Array(1024);

  constructor(
    private readonly size: number,
    readonly copies = 1,
  ) {}

  get outstanding(): number {
    return this.sent * this.copies - this.received;
  }

  nextBody(): string {
    const number = this.sent++;
    if (this.sent * this.copies > this.seen.length) {
      const larger = new Uint8Array(2 * this.sent * this.copies);
      larger.set(this.seen);
      this.seen = larger;
    }
    return String(number).padStart(DIGITS, '0') + this.fillerOf(number);
  }

  /** Returns the number that the body bears. */
  receive(body: string, reader = 0): number {
    let number = 0;
    for (let at = 0; at < DIGITS; at++) number = number * 10 + body.charCodeAt(at) - 48;
    const place = number * this.copies + reader;
    if (!(number >= 0 && number < this.sent) || body.slice(DIGITS) !== this.fillerOf(number)) {
      this.damaged++;
    } else if (this.seen[place]) {
      this.repeated++;
    } else {
      this.seen[place] = 1;
      this.received++;
    }
    return number;
  }

  /** Throws unless the books balance. */
  check(): void {
    const { sent, outstanding, repeated, damaged } = this;
    if (sent === 0) throw new Error('Nothing was sent.');
    if (outstanding + repeated + damaged === 0) return;
    throw new Error(`Of ${sent} messages sent: ${outstanding} lost, ${repeated} repeated, ${damaged} damaged.`);
  }

  private fillerOf(number: number): string {
    const start = (number * (this.size + 1)) % OFFSETS;
    return FILLER.slice(start, start + this.size - DIGITS);
  }
}
