// Publishing with no connection: over HTTP, or from the program that embeds the broker.
import { ADMINS } from '../access/groups.ts';
import type { Identity } from '../access/identity.ts';
import type { Limits } from '../config/settings.ts';
import { Permissions } from '../connections/permissions.ts';
import { readSendNames } from '../connections/rights.ts';
import { readDraft, Sender, type SendersAccount } from '../core/core.ts';
import type { Headers } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import type { Engine } from './engine.ts';

const THE_PROGRAM: Identity = { user: undefined, groups: [ADMINS], expiresAt: undefined };
// What a message takes besides its headers and body, while it waits for the disk.
const WAITING_BYTES = 1000;

/** One message's destinations, headers and sender, which are checked before its body is read. */
export class Publishing {
  private readonly addresses: Address[];
  private readonly permissions: Permissions;

  constructor(
    private readonly engine: Engine,
    private readonly identity: Identity,
    destination: string,
    private readonly headers: Headers,
  ) {
    const { core, connections } = engine;
    const requester = {
      identity,
      get access() {
        return connections.context.access;
      },
    };
    this.addresses = readSendNames(destination);
    this.permissions = new Permissions(requester, core);
    checkHeaders(headers, core.limits);
  }

  checkRights(): Promise<unknown> {
    return this.permissions.attempt(() => this.permissions.check('write', this.addresses));
  }

  /** Resolves once the message is on disk. It checks the rights itself, since they may have changed while the body came. */
  send(body: Buffer, account?: SendersAccount): Promise<void> {
    const { core } = this.engine;
    const sender = new Sender(core.brokerId, this.identity.user, account);
    return this.permissions.attempt(() => {
      this.permissions.check('write', this.addresses);
      return core.publishAndFlush(readDraft(this.addresses, this.headers, body, sender, core.now));
    });
  }
}

/** For the program that embeds the broker, which has an admin's rights and no quota. */
export async function publishAsProgram(
  engine: Engine,
  destination: string,
  headers: Headers,
  body: Buffer,
): Promise<void> {
  const { memory, limits } = engine.core;
  const publishing = new Publishing(engine, THE_PROGRAM, destination, headers);
  const bytes = WAITING_BYTES + bytesOfHeaders(headers) + body.length;
  checkBodySize(body.length, limits);
  // Running out of memory closes connections, so a program that does not await its calls is refused before that.
  if (bytes > memory.spareBytes) throw noRoomForBody(memory.limitBytes);
  memory.charge(bytes);
  await publishing.send(body).finally(() => memory.charge(-bytes));
}

export function checkBodySize(bytes: number, { maxFrameBytes }: Limits): void {
  if (bytes <= maxFrameBytes) return;
  const message = `The body is too long: limits.maxFrameBytes is ${maxFrameBytes}. Send less or raise it.`;
  throw new StompError('frame-too-large', message);
}

export function noRoomForBody(limitBytes: number): StompError {
  const message = `There is no room for this body in limits.memoryBytes, ${limitBytes}. Send later, or raise it.`;
  return new StompError('memory-full', message);
}

function checkHeaders(headers: Headers, { maxHeaderBytes }: Limits): void {
  for (const [name] of headers) {
    if (name.trim() === '') throw new StompError('bad-header', 'A header has no name. Give each a name and a value.');
  }
  if (bytesOfHeaders(headers) <= maxHeaderBytes) return;
  const message = `The headers are too long: limits.maxHeaderBytes is ${maxHeaderBytes}. Send less or raise it.`;
  throw new StompError('headers-too-large', message);
}

function bytesOfHeaders(headers: Headers): number {
  let bytes = 0;
  for (const [name, value] of headers) bytes += Buffer.byteLength(`${name}:${value}\n`);
  return bytes;
}
