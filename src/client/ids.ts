/** An id that no other client will ever make. Not `randomUUID`, which pages served over plain HTTP lack. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36).padStart(7, '0')).join('');
}

const ID_PREFIX = randomId();
let idCount = 0;

/** As `randomId`, and quicker, but it can be guessed from an earlier one. */
export function uniqueId(): string {
  return `${ID_PREFIX}-${(idCount++).toString(36)}`;
}
