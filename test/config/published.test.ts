import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hashPassword } from '../../src/access/password-hash.ts';
import { jsonSchema, keysIn } from '../../src/config/schema/json-schema.ts';
import { loadYaml } from './files.ts';
import { imported } from './xml.ts';

const example = readFileSync('hoofbeat.example.yaml', 'utf8');
const manual = readFileSync('docs/configuration.md', 'utf8');
const keys = keysIn(jsonSchema());
const env = {
  SHOP_PASSWORD: 'p',
  ROOT_HASH: await hashPassword('p'),
  JWT_SECRET: 's'.repeat(32),
  DATABASE_URL: 'postgres://db/app',
};

test('hoofbeat.schema.json is current (npm run schema writes it)', async () => {
  await expect(`${JSON.stringify(jsonSchema(), null, 2)}\n`).toMatchFileSnapshot('../../hoofbeat.schema.json');
});

test('every key has a description', () => {
  expect(keys.filter(({ schema }) => !schema.description)).toEqual([]);
});

test('every key has a row in the manual, with its default', () => {
  const rows = manual.split('\n').filter((line) => line.startsWith('| `'));
  const documents = (row, { path, schema }) => {
    const [, names, fallback] = row.split('|');
    const named = new RegExp(`[\`.]${path.at(-1)}\``).test(names);
    return named && (schema.default === undefined || fallback.includes(`\`${schema.default}\``));
  };
  expect(keys.filter((key) => !rows.some((row) => documents(row, key))).map(({ path }) => path.join('.'))).toEqual([]);
});

test('every row in the manual names a key or a flag', () => {
  const known = keys.map(({ path }) => `.${path.join('.')}`);
  const named = [...manual.matchAll(/^\| (`[a-z].*?) \|/gm)].flatMap(([, cell]) => cell.match(/[\w.[\]]+/g));
  expect(named.length).toBeGreaterThan(50);
  expect(named.filter((name) => !known.some((key) => key.endsWith(`.${name.replace('[]', '')}`)))).toEqual([]);
});

test("the manual's examples load", async () => {
  const examples = [...manual.matchAll(/```yaml\n(.*?)```/gs)];
  expect(examples.length).toBeGreaterThan(2);
  for (const [, yaml] of examples) await loadYaml(yaml, { env });
});

test('the migration guide shows what its XML is imported as', async () => {
  const guide = readFileSync('docs/migrating.md', 'utf8');
  const [, xml, yaml] = /```xml\n(.*?)```.*?```yaml\n(.*?)```/s.exec(guide);
  expect((await imported(xml)).yaml).toContain(yaml);
});

test('the example file loads as it is, with no variables set', async () => {
  expect((await loadYaml(example)).destinations).toHaveLength(3);
});

test('and with its commented sections switched on', async () => {
  const settings = await loadYaml(example.replace(/^# (?= |\w+:$|allowedOrigins)/gm, ''), { env });
  expect(settings).toMatchObject({
    auth: { users: [{ name: 'shop' }, { name: 'root' }] },
    allowedOrigins: ['https://shop.example'],
    store: { leaseMs: 5000 },
  });
});
