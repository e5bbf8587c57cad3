import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { HTTP_CODES } from '../../src/admin/errors.ts';
import { operate, routesOf } from './support.ts';

const found = (pattern: RegExp, text: string) => new Set(Array.from(text.matchAll(pattern), ([, part]) => part));

test('docs/http-api.md has each route and no other, and each code', async () => {
  const { api } = await operate();
  const page = readFileSync('docs/http-api.md', 'utf8');
  expect(found(/`((?:GET|POST|DELETE) \S+)`/g, page)).toEqual(new Set(await routesOf(api)));
  expect(Object.keys(HTTP_CODES).filter((code) => !page.includes(`\`${code}\``))).toEqual([]);
});

test('docs/metrics.md has each metric and no other, and each cause of a drop', async () => {
  const { world, api } = await operate();
  vi.spyOn(world.core.journal.disk, 'freeBytes', 'get').mockReturnValue(1);
  const page = readFileSync('docs/metrics.md', 'utf8');
  const scraped = await (await api.open('GET', '/metrics')).text();
  expect(found(/((?:hoofbeat|process)_\w+)/g, page)).toEqual(found(/^# TYPE (\w+)/gm, scraped));
  expect([...found(/cause="(.*?)"/g, scraped)].filter((cause) => !page.includes(`\`${cause}\``))).toEqual([]);
});

test('every operation of the OpenAPI document has an id of its own, fit to name a function', async () => {
  const { api } = await operate();
  const { paths } = await api.get('openapi.json');
  const ids = Object.values(paths).flatMap((methods) => Object.values(methods).map(({ operationId }) => operationId));
  expect(ids).toContain('listDestinations');
  expect(ids.filter((id) => !/^[a-z][A-Za-z]+$/.test(id ?? ''))).toEqual([]);
  expect(new Set(ids).size).toBe(ids.length);
});
