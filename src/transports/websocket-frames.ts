// Reads and writes WebSocket frames, as laid out in RFC 6455, 5.2.
import { isUtf8 } from 'node:buffer';
import bufferutil from 'bufferutil';
import { countDigits, writeDigits } from '../frames/head.ts';

const FINAL = 0x80;
const RESERVED = 0x70;
export const OPCODE = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;
const MASKED = 0x80;
const MASK_BYTES = 4;
// From about this size on, native code makes up for the cost of calling it.
const LEAST_NATIVE_BYTES = 400;
const NATIVE_MASK = Buffer.alloc(MASK_BYTES);
const LENGTH = { maxInline: 125, in16Bits: 126, in64Bits: 127 } as const;
export const CLOSE_CODE = { normal: 1000, goingAway: 1001, protocolError: 1002, invalidText: 1007 } as const;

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

/** A whole frame, for a payload of at most 125 bytes. */
export function smallFrame(opcode: number, payload: Uint8Array): Buffer {
  return Buffer.from([FINAL | opcode, payload.length, ...payload]);
}

export function closeFrame(code: number | undefined): Buffer {
  return smallFrame(OPCODE.close, Uint8Array.from(code === undefined ? [] : [code >> 8, code]));
}

export interface WebSocketFrameHandler {
  /** More of the byte stream, which may span messages of one type or be only part of one. */
  data(bytes: Buffer, isBinary: boolean): void;
  receivePing(payload: Buffer): void;
  receivePong(payload: Buffer): void;
  /** A Close frame, with its code if it has one. Nothing follows. */
  closing(code: number | undefined): void;
  /** A frame broke the protocol, as this close code says. Nothing follows (RFC 6455, 7.1.7). */
  protocolError(code: number): void;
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
        this.unmask(chunk, view, at, end, bytes);
        at += bytes;
        end += bytes;
        continue;
      }
      const opcode = view.getUint8(at) & 0x0f;
      const size = bytesNeededAt(view, at);
      if (at + 1 < chunk.length && !this.isAllowed(view.getUint8(at), view.getUint8(at + 1))) {
        emitData();
        this.isOver = true;
        this.listener.protocolError(CLOSE_CODE.protocolError);
      } else if (at + size > chunk.length) {
        this.unfinished = ownCopyOf(chunk.subarray(at));
      } else if (opcode >= OPCODE.close) {
        // RFC 6455, 5.4: a control frame may come between the fragments of a message.
        emitData();
        this.readControl(opcode, controlPayloadOf(chunk.subarray(at, at + size)));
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

  private readControl(opcode: number, payload: Buffer): void {
    const { listener } = this;
    this.isOver = opcode === OPCODE.close;
    if (opcode === OPCODE.ping) listener.receivePing(payload);
    else if (opcode === OPCODE.pong) listener.receivePong(payload);
    // RFC 6455, 5.5.1: a Close frame's body is optional, and is a 2-byte code and then a reason in UTF-8.
    else if (payload.length === 0) listener.closing(undefined);
    else if (payload.length < 2 || !isCloseCode(payload.readUInt16BE()))
      listener.protocolError(CLOSE_CODE.protocolError);
    else if (!isUtf8(payload.subarray(2))) listener.protocolError(CLOSE_CODE.invalidText);
    else listener.closing(payload.readUInt16BE());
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
  private unmask(chunk: Buffer, view: DataView, from: number, to: number, bytes: number): void {
    let { mask } = this;
    let done = 0;
    if (bytes >= LEAST_NATIVE_BYTES) {
      done = bytes - (bytes % MASK_BYTES);
      NATIVE_MASK.writeInt32LE(mask);
      bufferutil.unmask(chunk.subarray(from, from + done), NATIVE_MASK);
      if (to < from) chunk.copyWithin(to, from, from + done);
    }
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

function controlPayloadOf(frame: Buffer): Buffer {
  const mask = frame.subarray(2, 2 + MASK_BYTES);
  return Buffer.from(frame.subarray(2 + MASK_BYTES).map((byte, at) => byte ^ (mask[at % MASK_BYTES] as number)));
}

/** RFC 6455, 7.4, and IANA's registry: 1004 to 1006 are reserved, and so is all else below 3000 that is not assigned. */
function isCloseCode(code: number): boolean {
  return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999);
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
    into[at] = FINAL | OPCODE.ping;
    into[at + 1] = countDigits(number);
    return writeDigits(number, into, at + 2);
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
