// Publishing with no connection: over HTTP, or from the program that embeds the broker.
import type { Access } from '../access/access.ts';
import { ADMINS } from '../access/groups.ts';
import type { Identity } from '../access/identity.ts';
import type { Limits } from '../config/settings.ts';
import { withRoutingType } from '../connections/dialects.ts';
import { Permissions, type Requester } from '../connections/permissions.ts';
import { readSendNames } from '../connections/rights.ts';
import { type Draft, readDraft, SEQUENCE_HEADER, Sender, type SendersAccount, type Sent } from '../core/core.ts';
import type { Headers } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import type { Engine } from './engine.ts';

export const THE_PROGRAM: Identity = { user: undefined, groups: [ADMINS], expiresAt: undefined };
// What a message takes besides its headers and body, while it waits for the disk.
export const WAITING_BYTES = 1000;

/** A reload may replace the rules while a body is read, so they are looked up for each check. */
class Caller implements Requester {
  constructor(
    private readonly judge: { readonly access: Access },
    readonly identity: Identity,
  ) {}

  get access(): Access {
    return this.judge.access;
  }
}

/** The messages of one commit, whose destinations, headers and sender can be checked before their bodies are read. */
export class Publishing {
  readonly sends: { addresses: Address[]; headers: Headers }[] = [];
  private readonly addresses: Address[] = [];
  private readonly permissions: Permissions;

  constructor(
    private readonly engine: Engine,
    private readonly identity: Identity,
    /** Whose rules apply. */
    judge: { readonly access: Access } = engine.connections.context,
  ) {
    this.permissions = new Permissions(new Caller(judge, identity), engine.core);
  }

  /** Gives the destinations that `destination` names. */
  add(destination: string, headers: Headers): Address[] {
    const addresses = readSendNames(withRoutingType(destination, 'destination-type', headers));
    checkHeaders(headers, this.engine.core.limits);
    this.sends.push({ addresses, headers });
    this.addresses.push(...addresses);
    return addresses;
  }

  checkRights(): Promise<void> {
    return this.permissions.attempt(() => void this.permissions.check('write', this.addresses));
  }

  /** Resolves once all are on disk. It checks the rights itself, since they may have changed while the bodies came. */
  send(bodies: readonly Buffer[], account?: SendersAccount): Promise<Sent> {
    const { core } = this.engine;
    const sender = new Sender(core.brokerId, this.identity.user, account);
    return this.permissions.attempt(() => {
      this.permissions.check('write', this.addresses);
      const drafts = this.sends.map(({ addresses, headers }, at) => {
        const read = (): Draft => readDraft(addresses, headers, bodies[at] as Buffer, sender, core.now);
        return bodies.length > 1 ? inMessage(at, read) : read();
      });
      return core.publishAndFlush(drafts);
    });
  }
}

/** Runs `check`, and makes its refusal say which message of a batch it is about. */
export function inMessage<Result>(at: number, check: () => Result): Result {
  try {
    return check();
  } catch (error) {
    throw error instanceof StompError ? new StompError(error.code, `In messages[${at}]: ${error.message}`) : error;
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
  const publishing = new Publishing(engine, THE_PROGRAM);
  publishing.add(destination, headers);
  const bytes = WAITING_BYTES + bytesOfHeaders(headers) + body.length;
  checkBodySize(body.length, limits);
  // Running out of memory closes connections, so a program that does not await its calls is refused before that.
  if (bytes > memory.spareBytes) throw noRoomForBody(memory.limitBytes);
  memory.charge(bytes);
  await publishing.send([body]).finally(() => memory.charge(-bytes));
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
    if (name === SEQUENCE_HEADER)
      throw new StompError('bad-header', `${name} needs a connection. Give an idempotency-key.`);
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
