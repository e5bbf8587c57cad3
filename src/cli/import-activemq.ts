import { importActiveMq } from '../config/activemq/import.ts';
import { counted, print, remark } from './terminal.ts';

export async function printImport(file: string): Promise<void> {
  const { yaml, notCarried } = await importActiveMq(file);
  // A file gets the YAML exactly. Escapes would change what its unquoted values mean.
  if (process.stdout.isTTY) return yaml.trimEnd().split('\n').forEach(print);
  process.stdout.write(yaml);
  if (notCarried.length > 0) remark(`${counted(notCarried.length, 'thing')} could not be carried over:`);
  for (const note of notCarried) remark(`  ${note}`);
}
