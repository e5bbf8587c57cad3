// Just enough of RFC 6455 for a load generator: with a general library, the generator would be what is measured.

const CLOSE = 8;
export const PING = 9;
const PONG = 10;
const TEXT = 1;

// A key of four equal bytes lets one pass mask a whole write, and costs the broker what any other key does.
const KEY = 0x5a;
const KEY_WORD = 0x5a5a5a5a;

export function upgradeRequest({ host, pathname, search }: URL): string {
  return [
    `GET ${pathname}${search} HTTP/1.1`,
    `Host: ${host}`,
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Sec-WebSocket-Version: 13',
    'Sec-WebSocket-Key: aG9vZmJlYXQtYmVuY2gtMQ==',
    'Sec-WebSocket-Protocol: v12.stomp',
    '\r\n',
  ].join('\r\n');
}

/** A message for `masked`. Its header is masked in advance, so that it comes out plain. */
export function wrapped(payload: string, opcode = TEXT): string {
  const { length } = payload;
  const first = (0x80 | opcode) ^ KEY;
  if (length < 126) return String.fromCharCode(first, (0x80 | length) ^ KEY, 0, 0, 0, 0) + payload;
  const [high, low] = [((length >> 8) & 255) ^ KEY, (length & 255) ^ KEY];
  if (length < 65_536) return String.fromCharCode(first, 0xfe ^ KEY, high, low, 0, 0, 0, 0) + payload;
  const upper = [KEY, KEY, KEY, KEY, (length >> 24) ^ KEY, ((length >> 16) & 255) ^ KEY];
  return String.fromCharCode(first, 0xff ^ KEY, ...upper, high, low, 0, 0, 0, 0) + payload;
}

export function masked(messages: string): Buffer {
  // Buffers start on a multiple of 8, and the padding makes this one end on a whole word.
  const bytes = Buffer.allocUnsafe((messages.length + 3) & ~3);
  bytes.write(messages, 'latin1');
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length >> 2);
  for (let at = 0; at < words.length; at++) words[at] = (words[at] as number) ^ KEY_WORD;
  return bytes.subarray(0, messages.length);
}

/** Gives a function that takes the stream after the upgrade, and passes on the payloads. */
export function messageReader(onData: (bytes: string) => void, reply: (message: string) => void) {
  let rest = '';
  let owed = 0;
  return (bytes: string): void => {
    const text = rest + bytes;
    let at = Math.min(owed, text.length);
    if (at > 0) onData(text.slice(0, at));
    owed -= at;
    while (at + 2 <= text.length) {
      const opcode = text.charCodeAt(at) & 15;
      let length = text.charCodeAt(at + 1);
      const start = at + (length < 126 ? 2 : length === 126 ? 4 : 10);
      if (start > text.length || (opcode >= CLOSE && start + length > text.length)) break;
      if (length >= 126) length = 0;
      for (let digit = at + 2; digit < start; digit++) length = length * 256 + text.charCodeAt(digit);
      const payload = text.slice(start, start + length);
      at = start + payload.length;
      owed = length - payload.length;
      if (opcode < CLOSE) onData(payload);
      else if (opcode === PING) reply(wrapped(payload, PONG));
    }
    rest = text.slice(at);
  };
}
