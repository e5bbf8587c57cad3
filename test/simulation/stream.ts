import { decode, type Received } from '../support/wire.ts';

/** Gives a function that takes a stream's bytes as they come, and calls `onFrame` with each whole frame. */
export function frameReader(onFrame: (frame: Received) => void): (chunk: Buffer) => void {
  let input: Buffer = Buffer.alloc(0);
  return (chunk) => {
    input = Buffer.concat([input, chunk]);
    for (;;) {
      while (input[0] === 10) input = input.subarray(1);
      const { frame, size } = decode(input, '1.2');
      if (!frame) return;
      input = input.subarray(size);
      onFrame(frame);
    }
  };
}

/** A body that can be checked from its label and size alone, and that no other label has. */
export function bodyOf(label: number | string, bytes: number): Buffer {
  return Buffer.alloc(bytes, `${label}\0é`);
}
