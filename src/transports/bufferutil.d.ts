declare module 'bufferutil' {
  /** XORs `bytes` in place with the four bytes of `mask`. */
  export function unmask(bytes: Buffer, mask: Buffer): void;
}
