// Reads and writes WebSocket frames, as laid out in RFC 6455, 5.2.

const FINAL = 0x80;
const RESERVED = 0x70;
const OPCODE = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;
const MASKED = 0x80;
const MASK_BYTES = 4;
const LENGTH = { maxInline: 125, in16Bits: 126, in64Bits: 127 } as const;

/** RFC 6455, 5.1 and 5.2: a server's frames are not masked, and a length takes the fewest bytes that hold it. */
export function writeFrameHeader(into: Buffer, at: number, size: number, isText: boolean): number {
  // RFC 6455, 5.6: a text message must be valid UTF-8, so any other frame goes as binary.
  into[at] = FINAL | (isText ? OPCODE.text : OPCODE.binary);
  if (size >= 2 ** 16) return into.writeBigUInt64BE(BigInt(size), into.writeUInt8(LENGTH.in64Bits, at + 1));
  into[at + 1] = Math.min(size, LENGTH.in16Bits);
  if (size <= LENGTH.maxInline) return at + 2;
  into[at + 2] = size >> 8;
  into[at + 3] = size;
  return at + 4;
}

export function writeBinaryHeader(into: Buffer, at: number, size: number): number {
  return writeFrameHeader(into, at, size, false);
}

function writePing(into: Buffer, at: number, text: string): number {
  into[at] = FINAL | OPCODE.ping;
  into[at + 1] = text.length;
  return at + 2 + into.write(text, at + 2, 'latin1');
}

export interface WebSocketFrameHandler {
  /** More of the byte stream, which may span messages of one type or be only part of one. */
  data(bytes: Buffer, isBinary: boolean): void;
  /** A whole ping or pong frame, as it came. */
  control(frame: Buffer): void;
  /** A whole close frame, as it came, and its code if it has a body. Nothing follows. */
  closing(frame: Buffer, code: number | undefined): void;
  /** A frame broke the protocol. Nothing follows (RFC 6455, 7.1.7). */
  protocolError(): void;
}

/**
 * Turns a client's WebSocket frames into a stream of bytes. It never buffers a whole message, so the STOMP decoder can
 * refuse a frame from its `content-length`, as over TCP. All the payloads of one read are passed on in one piece.
 */
export class WebSocketReader {
  /** The start of a header, or of a control frame. */
  private unfinished: Buffer | undefined = undefined;
  private payloadLeft = 0;
  /** The masking key, rotated so that its lowest byte applies to the next byte of the payload. */
  private mask = 0;
  private isBinary = false;
  private isInMessage = false;
  private isOver = false;

  constructor(private readonly listener: WebSocketFrameHandler) {}

  /** Overwrites `read`: payloads are unmasked, and moved up over the headers between them. */
  read(read: Buffer): void {
    const chunk = this.unfinished ? Buffer.concat([this.unfinished, read]) : read;
    const view = new DataView(chunk.buffer, chunk.byteOffset, chunk.length);
    this.unfinished = undefined;
    let start = 0;
    let end = 0;
    const emitData = (): void => {
      if (end > start) this.listener.data(chunk.subarray(start, end), this.isBinary);
      start = end;
    };

    for (let at = 0; at < chunk.length && !this.isOver; ) {
      if (this.payloadLeft > 0) {
        const bytes = Math.min(this.payloadLeft, chunk.length - at);
        this.unmask(view, at, end, bytes);
        at += bytes;
        end += bytes;
        continue;
      }
      const opcode = view.getUint8(at) & 0x0f;
      const size = bytesNeededAt(view, at);
      if (at + 1 < chunk.length && !this.isAllowed(view.getUint8(at), view.getUint8(at + 1))) {
        emitData();
        this.isOver = true;
        this.listener.protocolError();
      } else if (at + size > chunk.length) {
        this.unfinished = ownCopyOf(chunk.subarray(at));
      } else if (opcode === OPCODE.close) {
        emitData();
        this.isOver = true;
        this.listener.closing(Buffer.from(chunk.subarray(at, at + size)), closeCodeOf(view, at));
      } else if (opcode > OPCODE.close) {
        // RFC 6455, 5.4: a control frame may come between the fragments of a message.
        emitData();
        this.listener.control(Buffer.from(chunk.subarray(at, at + size)));
      } else {
        if (opcode === (this.isBinary ? OPCODE.text : OPCODE.binary)) {
          emitData();
          this.isBinary = !this.isBinary;
        }
        this.beginPayload(view, at, size);
      }
      at += size;
    }
    emitData();
  }

  private isAllowed(first: number, second: number): boolean {
    const opcode = first & 0x0f;
    // RFC 6455, 5.2: with no extension, the reserved bits are 0. 5.1: a client masks every frame.
    if ((first & RESERVED) !== 0 || (second & MASKED) === 0) return false;
    if (opcode >= OPCODE.close) {
      // RFC 6455, 5.5: a control frame is not fragmented, and has at most 125 bytes.
      return opcode <= OPCODE.pong && (first & FINAL) !== 0 && (second & ~MASKED) <= LENGTH.maxInline;
    }
    // RFC 6455, 5.4: a fragmented message goes on with continuation frames, and no other message comes between them.
    return this.isInMessage ? opcode === OPCODE.continuation : opcode === OPCODE.text || opcode === OPCODE.binary;
  }

  private beginPayload(view: DataView, at: number, headerBytes: number): void {
    const length = view.getUint8(at + 1) & ~MASKED;
    if (length === LENGTH.in64Bits) this.payloadLeft = Number(view.getBigUint64(at + 2));
    else this.payloadLeft = length === LENGTH.in16Bits ? view.getUint16(at + 2) : length;
    this.mask = view.getInt32(at + headerBytes - MASK_BYTES, true);
    this.isInMessage = (view.getUint8(at) & FINAL) === 0;
  }

  /** RFC 6455, 5.3: byte i of the payload is XORed with byte i mod 4 of the key. */
  private unmask(view: DataView, from: number, to: number, bytes: number): void {
    let { mask } = this;
    let done = 0;
    for (; done + MASK_BYTES <= bytes; done += MASK_BYTES) {
      view.setInt32(to + done, view.getInt32(from + done, true) ^ mask, true);
    }
    for (; done < bytes; done++) {
      view.setUint8(to + done, view.getUint8(from + done) ^ mask);
      mask = (mask >>> 8) | (mask << 24);
    }
    this.mask = mask;
    this.payloadLeft -= bytes;
  }
}

// Buffer.from would keep a whole slab of the pool alive for as long as the client stalls.
function ownCopyOf(bytes: Buffer): Buffer {
  return Buffer.alloc(bytes.length, bytes);
}

/** RFC 6455, 5.5.1: a Close frame's body is optional, and starts with a 2-byte code. A body of one byte gives 0. */
function closeCodeOf(view: DataView, at: number): number | undefined {
  const length = view.getUint8(at + 1) & ~MASKED;
  if (length === 0) return undefined;
  return length < 2 ? 0 : view.getUint16(at + 2 + MASK_BYTES) ^ view.getUint16(at + 2);
}

/** How much of a frame must have come before it is read: its header, or all of it if it is a control frame. */
function bytesNeededAt(view: DataView, at: number): number {
  if (at + 1 === view.byteLength) return 2;
  const length = view.getUint8(at + 1) & ~MASKED;
  if ((view.getUint8(at) & 0x0f) >= OPCODE.close) return 2 + MASK_BYTES + length;
  return 2 + MASK_BYTES + (length === LENGTH.in64Bits ? 8 : length === LENGTH.in16Bits ? 2 : 0);
}

/** Numbers a WebSocket's pings. A pong echoes its ping (RFC 6455, 5.5.3), which shows that all written before the ping has arrived. */
export class Pings {
  /** The highest number that the client has echoed, or 0. */
  answered = 0;
  private sent = 0;

  next(): number {
    return ++this.sent;
  }

  /** Gives the index after the frame. */
  write(into: Buffer, at: number, number: number): number {
    return writePing(into, at, String(number));
  }

  /** Returns whether the pong answers a ping that was sent, and that no earlier pong covered. */
  answer(payload: Buffer): boolean {
    const text = payload.toString('latin1');
    const number = /^\d+$/.test(text) ? Number(text) : 0;
    if (number <= this.answered || number > this.sent) return false;
    this.answered = number;
    return true;
  }
}
