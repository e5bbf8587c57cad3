import { z } from 'zod';
import { JWT_DEFAULTS, STORE_DEFAULTS } from '../defaults.ts';
import { DEFAULT_POLICY, DEFAULT_SETTINGS } from '../settings.ts';
import { configSchema } from './config.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;

export interface Key {
  /** With no list indexes, such as `['auth', 'users', 'name']`. */
  path: string[];
  schema: JsonSchema;
}

const DEFAULTS = {
  ...DEFAULT_SETTINGS,
  destinations: DEFAULT_POLICY,
  store: STORE_DEFAULTS,
  auth: { anonymous: false, jwt: JWT_DEFAULTS },
};

const VARIABLE: JsonSchema = { type: 'string', pattern: '\\$\\{\\w+\\}' };

/** The config file as editors know it. `npm run schema` writes it to hoofbeat.schema.json. */
export function jsonSchema(): JsonSchema {
  const root = z.toJSONSchema(configSchema, { target: 'draft-7' });
  for (const { path, schema } of keysIn(root)) {
    if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
    if (schema.properties || schema.items) continue;
    const fallback = path.reduce<unknown>((value, key) => Object(value)[key], DEFAULTS);
    if (schema.type !== 'string' || schema.enum || schema.pattern || schema.format) allowVariable(schema);
    if (typeof fallback !== 'object') schema.default = fallback;
  }
  return { title: 'Hoofbeat configuration', ...root, definitions: { variable: VARIABLE } };
}

export function keysIn(schema: JsonSchema, parent: string[] = []): Key[] {
  const { properties = {} } = (schema.items ?? schema) as JsonSchema;
  return Object.entries(properties as Record<string, JsonSchema>).flatMap(([key, child]) => {
    const path = [...parent, key];
    return [{ path, schema: child }, ...keysIn(child, path)];
  });
}

function allowVariable(schema: JsonSchema): void {
  const { description, ...value } = schema;
  for (const keyword of Object.keys(value)) delete schema[keyword];
  schema.anyOf = [...(value.anyOf ?? [value]), { $ref: '#/definitions/variable' }];
}
