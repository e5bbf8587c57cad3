import { expect, test } from 'vitest';
import { serversOf } from '../../src/journal/postgres/url.ts';

test.each([
  ['db.example/shop', [true, false]],
  ['db.example/shop?sslmode=allow', [false, true]],
  ['localhost/shop', [false, true]],
  ['[::1]/shop', [false, true]],
  ['127.0.0.1/shop?sslmode=prefer', [true, false]],
])('the attempts to reach %s use TLS as %j', (place, usesTls) => {
  const [{ attempts }] = serversOf(`postgres://ann@${place}`, {});
  expect(attempts.map(({ ssl }) => ssl !== false)).toEqual(usesTls);
});
