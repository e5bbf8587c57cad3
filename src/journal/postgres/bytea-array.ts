const HEADER_BYTES = 20;
const BYTEA_OID = 17;

/**
 * A `bytea[]` parameter in PostgreSQL's binary form (`array_recv`); strings are Latin-1.
 * pg sends a Buffer as it is, but would spell an array of them out in hex.
 */
export function byteaArray(items: readonly (string | Buffer)[]): Buffer {
  const array = Buffer.allocUnsafe(items.reduce((bytes, item) => bytes + 4 + item.length, HEADER_BYTES));
  let at = 0;
  // Dimensions, whether any item is null, the items' type, their count, and the first index.
  for (const field of [1, 0, BYTEA_OID, items.length, 1]) at = array.writeInt32BE(field, at);
  for (const item of items) {
    at = array.writeInt32BE(item.length, at);
    at += typeof item === 'string' ? array.write(item, at, 'latin1') : item.copy(array, at);
  }
  return array;
}
