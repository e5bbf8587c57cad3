import type { Memory } from '../runtime/memory.ts';

/** What the socket of one stream has yet to take, as the memory account has it. */
export class Backlog {
  private readonly writes = new Set<readonly Buffer[]>();

  /** The streams of a process share `holders`. A large body is not copied, so it is charged once however many wait with it. */
  constructor(
    private readonly memory: Pick<Memory, 'charge'>,
    private readonly holders = new Map<Buffer, number>(),
  ) {}

  /** How far behind the other end is. It leaves out the largest piece, since one large message is no sign of that. */
  get behindBytes(): number {
    let [bytes, largest] = [0, 0];
    for (const { length } of new Set([...this.writes].flat())) {
      bytes += length;
      largest = Math.max(largest, length);
    }
    return bytes - largest;
  }

  add(pieces: readonly Buffer[]): void {
    this.writes.add(pieces);
    for (const piece of pieces) this.count(piece, 1);
  }

  delete(pieces: readonly Buffer[]): void {
    if (this.writes.delete(pieces)) for (const piece of pieces) this.count(piece, -1);
  }

  clear(): void {
    for (const pieces of this.writes) this.delete(pieces);
  }

  private count(piece: Buffer, sign: 1 | -1): void {
    const holders = (this.holders.get(piece) ?? 0) + sign;
    if (holders > 0) this.holders.set(piece, holders);
    else this.holders.delete(piece);
    if (holders === (sign > 0 ? 1 : 0)) this.memory.charge(sign * piece.length);
  }
}
