import type { TailedMessage } from '../admin/api/types.ts';
import { formatBytes, printable } from './terminal.ts';

/** A body on one line. */
export function bodyLine({ body, encoding, size, truncated }: TailedMessage): string {
  const shown = encoding === 'base64' ? `base64:${body}` : body;
  return truncated ? `${shown}… (${formatBytes(size)} in all)` : shown;
}

/** Headers, a blank line and the body, safe to show. The body keeps its lines, indented so that none passes for ours. */
export function inFull(message: TailedMessage): string {
  const headers = Object.entries(message.headers).map(([name, value]) => printable(`${name}: ${value}`));
  const body = bodyLine(message)
    .split(/\r?\n/)
    .map((line) => `  ${line.split('\t').map(printable).join('\t')}`);
  return `${[...headers, '', ...body].join('\n')}\n`;
}
