import type { IncomingMessage } from 'node:http';
import type { QuotaAccount } from '../connections/quota-account.ts';
import type { Core } from '../core/core.ts';
import { checkBodySize, noRoomForBody } from '../sessions/publish.ts';
import { HttpError } from './errors.ts';

// Running out of memory closes STOMP connections, so uploads that stall must not be able to fill it.
const UPLOADS_SHARE = 0.25;

/** What one request that publishes holds in memory, from the first byte of its body until `release`. */
export class Upload {
  private bytes = 0;

  /** `all` is shared by the uploads that are under way. */
  constructor(
    private readonly core: Pick<Core, 'memory' | 'limits'>,
    private readonly account: QuotaAccount,
    private readonly all: { bytes: number },
  ) {}

  /** `checkSize` may refuse a body before the broker's own limits do. */
  read(request: IncomingMessage, checkSize?: (bytes: number) => void): Promise<Buffer> {
    const check = (bytes: number): void => {
      checkSize?.(bytes);
      this.account.checkFrame(bytes);
      checkBodySize(bytes, this.core.limits);
    };
    // With events, since the stream's async iterator takes longer to set up than a small message takes to store.
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      const onData = (chunk: Buffer): void => {
        try {
          check(this.bytes + chunk.length);
          this.hold(chunk.length);
          this.account.reserveBytes(chunk.length);
          chunks.push(chunk);
        } catch (error) {
          request.off('data', onData);
          chunks.length = 0;
          reject(error);
        }
      };
      const onClose = (): void => {
        if (!request.readableEnded) reject(new HttpError('bad-request', 'The body was cut off. Send it again.'));
      };
      check(Number(request.headers['content-length'] ?? 0));
      if (request.destroyed) return onClose();
      request.on('data', onData).on('close', onClose);
      request.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    });
  }

  /** Counts so many more bytes against `limits.memoryBytes` and the user's quota, or throws if there is no room. */
  hold(bytes: number): void {
    const { memory } = this.core;
    this.account.checkMemory(bytes);
    const isCrowded = this.all.bytes - this.bytes > memory.limitBytes * UPLOADS_SHARE;
    if (bytes > memory.freeBytes || isCrowded) throw noRoomForBody(memory.limitBytes);
    this.charge(bytes);
  }

  release(): void {
    this.charge(-this.bytes);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.all.bytes += bytes;
    this.core.memory.charge(bytes);
    this.account.hold(bytes);
  }
}
