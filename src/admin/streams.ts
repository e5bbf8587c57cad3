import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { Log } from '../runtime/log.ts';
import { HttpError } from './errors.ts';

const MAX_STREAMS = 16;
// A reader that has stopped would otherwise keep a snapshot of the store open for ever.
const STALLED_AFTER_MS = 60_000;

/** Sends the responses that are streamed, tails and backups, and limits how many are open. */
export class Streams {
  private open = 0;

  constructor(private readonly log: Log) {}

  /** Sends `chunks` as fast as they are read. If they fail, the connection is cut, so that a partial download cannot look complete. */
  async send(response: ServerResponse, type: string, chunks: AsyncIterable<Buffer | string>): Promise<Response> {
    if (this.open >= MAX_STREAMS) {
      throw new HttpError('too-many-streams', `${MAX_STREAMS} tails and backups are under way. End one first.`);
    }
    this.open++;
    response.setTimeout(STALLED_AFTER_MS, () => response.destroy());
    response.writeHead(200, { 'Content-Type': type, 'X-Accel-Buffering': 'no' }).flushHeaders();
    await pipeline(response.req.method === 'HEAD' ? [] : chunks, response).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ERR_STREAM_PREMATURE_CLOSE') this.log.warn({ reason: error.message }, 'a download broke off');
    });
    this.open--;
    return RESPONSE_ALREADY_SENT;
  }
}
