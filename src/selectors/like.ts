// A LIKE pattern is pieces with % between them. The first piece must match at the start, and the last at the end.
// Each other piece takes its leftmost match, which leaves most room for the rest, so there is no backtracking.

/** Stands for `_` among a piece's code points. */
const ANY = -1;
const NOWHERE = -1;
const WORD_BITS = 32;
/** Up to this many comparisons, trying each place in turn is quicker than building tables. */
const FEW_COMPARISONS = 4096;

/** What one pass of `shiftAnd` costs in searches for plain text, besides one for each word of its state. */
const SHIFT_AND_SEARCHES = 15;

type Piece = number[];

/** A piece that may be anywhere between the first and the last. */
interface InnerPiece {
  /** Its longest run of characters with no `_`. The system finds that far sooner than we can find the piece. */
  text: string;
  /** Undefined if `text` is all of it. */
  piece: Piece | undefined;
}

export interface Like {
  matches(value: string): boolean;
  /** At worst, it costs as much as searching the whole value for plain text this many times. */
  readonly searches: number;
}

const EMPTY: Piece = [];

/** Undefined if the pattern ends with its escape character. */
export function compileLike(pattern: string, escapeMark?: string): Like | undefined {
  // The copies take no more memory than they need, which an array that has grown does.
  const pieces = split(pattern, escapeMark)?.map((piece) => (piece.length > 0 ? piece.slice() : EMPTY));
  const head = pieces?.shift();
  if (!pieces || !head) return undefined;
  const tail = pieces.pop();
  if (!tail) return { matches: (value) => matchAt(head, value, 0) === value.length, searches: 0 };
  const inner = pieces.filter((piece) => piece.length > 0).map(innerPieceOf);
  const matches = (value: string): boolean => {
    const tailStart = startOfLast(tail.length, value);
    if (tailStart < 0 || matchAt(tail, value, tailStart) === NOWHERE) return false;
    let at = matchAt(head, value, 0);
    for (let index = 0; index < inner.length && at !== NOWHERE; index++)
      at = search(inner[index] as InnerPiece, value, at);
    return at !== NOWHERE && at <= tailStart;
  };
  // Each piece is looked for from where the last one ended, so together they make one pass.
  return { matches, searches: inner.reduce((most, piece) => Math.max(most, searchesOf(piece)), 0) };
}

function searchesOf({ piece }: InnerPiece): number {
  return piece ? SHIFT_AND_SEARCHES + Math.ceil(piece.length / WORD_BITS) : 1;
}

function split(pattern: string, escapeMark: string | undefined): Piece[] | undefined {
  const pieces: Piece[] = [[]];
  let escaped = false;
  for (const character of pattern) {
    if (!escaped && character === escapeMark) {
      escaped = true;
      continue;
    }
    if (!escaped && character === '%') pieces.push([]);
    else pieces.at(-1)?.push(!escaped && character === '_' ? ANY : pointAt(character, 0));
    escaped = false;
  }
  return escaped ? undefined : pieces;
}

function innerPieceOf(piece: Piece): InnerPiece {
  let [start, length] = [0, 0];
  // At worst, indexOf takes time in proportion to the product of both lengths, so it gets only short text.
  for (let at = 0, run = 0; at < piece.length && length < WORD_BITS; at++) {
    run = piece[at] === ANY ? 0 : run + 1;
    if (run <= length) continue;
    length = run;
    start = at + 1 - run;
  }
  const text = String.fromCodePoint(...piece.slice(start, start + length));
  return { text, piece: length === piece.length ? undefined : piece };
}

/** Gives the end of the piece's first place in `value` at or after `from`. */
function search({ text, piece }: InnerPiece, value: string, from: number): number {
  const start = value.indexOf(text, from);
  if (start < 0) return NOWHERE;
  if (!piece) return start + text.length;
  const places = value.length - from - piece.length + 1;
  return (places * piece.length <= FEW_COMPARISONS ? tryEachPlace : shiftAnd)(piece, value, from);
}

function tryEachPlace(piece: Piece, value: string, from: number): number {
  for (let at = from; at + piece.length <= value.length; at += width(pointAt(value, at))) {
    const end = matchAt(piece, value, at);
    if (end !== NOWHERE) return end;
  }
  return NOWHERE;
}

/** The shift-and search: one pass, in which bit n of `state` says that the piece's first n + 1 characters fit here. */
function shiftAnd(piece: Piece, value: string, from: number): number {
  const { wild, masks } = masksOf(piece);
  const state = new Int32Array(wild.length);
  const lastBit = 1 << ((piece.length - 1) % WORD_BITS);
  for (let at = from; at < value.length; ) {
    const point = pointAt(value, at);
    const mask = masks.get(point) ?? wild;
    at += width(point);
    for (let word = 0, carry = 1; word < state.length; word++) {
      const bits = state[word] as number;
      state[word] = ((bits << 1) | carry) & (mask[word] as number);
      carry = bits >>> (WORD_BITS - 1);
    }
    if ((state[state.length - 1] as number) & lastBit) return at;
  }
  return NOWHERE;
}

/** For each character, the places in the piece that it fits. Not cached, as that could take megabytes for a subscription. */
function masksOf(piece: Piece): { wild: Int32Array; masks: Map<number, Int32Array> } {
  const wild = new Int32Array(Math.ceil(piece.length / WORD_BITS));
  const masks = new Map<number, Int32Array>();
  for (const [place, point] of piece.entries()) if (point === ANY) setBit(wild, place);
  for (const [place, point] of piece.entries()) {
    const mask = masks.get(point) ?? wild.slice();
    masks.set(point, mask);
    setBit(mask, place);
  }
  return { wild, masks };
}

function setBit(words: Int32Array, bit: number): void {
  const word = Math.floor(bit / WORD_BITS);
  words[word] = (words[word] as number) | (1 << (bit % WORD_BITS));
}

/** Gives the end of the piece if it fits at `start`. */
function matchAt(piece: Piece, value: string, start: number): number {
  let at = start;
  for (let place = 0; place < piece.length; place++) {
    const wanted = piece[place];
    const point = value.codePointAt(at);
    if (point === undefined || (wanted !== point && wanted !== ANY)) return NOWHERE;
    at += width(point);
  }
  return at;
}

/** Negative if `value` has fewer characters than `count`. */
function startOfLast(count: number, value: string): number {
  let at = value.length;
  for (let left = count; left > 0 && at >= 0; left--) at -= width(value.codePointAt(at - 2) ?? 0);
  return at;
}

function pointAt(text: string, at: number): number {
  return text.codePointAt(at) as number;
}

function width(point: number): number {
  return point > 0xffff ? 2 : 1;
}
