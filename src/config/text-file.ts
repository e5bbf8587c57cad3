import { readFile } from 'node:fs/promises';
import { OperatorError, whyUnreadable } from '../runtime/errors.ts';

/** A UTF-8 file's text, with no byte-order mark and with LF line ends. */
export async function readText(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new OperatorError(`Cannot read ${file}: ${whyUnreadable(error)}. Check the path.`);
  });
  const text = new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
  const damaged = text.search(/[\0\uFFFD]/);
  if (damaged < 0) return text;
  throw new OperatorError(`${file}:${lineAt(text, damaged)}: this is not UTF-8 text. Save the file as UTF-8.`);
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}
