import { type MemorySocket, socketPair } from '../support/socket-pair.ts';
import { encode, type Fields, type Received } from '../support/wire.ts';
import { type Connection, type Ending, type Moment, type Request, Violation } from './history.ts';
import type { Host } from './host.ts';
import { CLIENT_ID, USER } from './plan.ts';
import { tap } from './tap.ts';
import { Witness } from './witness.ts';
import type { World } from './world.ts';

// After these, the delivery that the client was working on may return without having failed.
const MAY_SPARE_DELIVERIES = new Set([
  'destination-deleted',
  'destination-prepared',
  'delivery-not-held',
  'bad-destination',
  'out-of-sequence',
]);

/** One client's connection. What it writes waits in `unsent` until the network moves it. */
export class Peer {
  readonly witness: Witness;
  readonly socket: MemorySocket;
  /** The ERROR codes that this client has given cause for. */
  readonly deserves = new Set<string>();
  /** Set once the client has done what ends its connection. It writes nothing more. */
  leaving: Request | undefined;
  private disconnect: Request | undefined;
  private unsent: Buffer = Buffer.alloc(0);

  constructor(
    private readonly world: World,
    private readonly host: Host,
    fields: Fields = {},
  ) {
    const { client, server } = socketPair(world.random.pick([512, 65_536]));
    const connection = { name: world.name('c'), term: host.term };
    server.on('close', () => world.guard(() => this.closed()));
    client.on('error', () => {}).on('end', () => client.end());
    this.socket = client.resume();
    this.witness = new Witness(connection, world.history);
    const guard = (check: () => void) => host.isDead(connection.term) || world.guard(check);
    const hear = (frame: Received, relayedAfter?: Moment) => this.hear(frame, relayedAfter);
    const progress = (frame: Received, step: 'offeredAt' | 'writtenAt') => this.witness.note(frame, step);
    const edge = host.edges.pick();
    if (edge) edge.accept(server, { guard, hear, progress, cut: () => this.cut() });
    else tap(host.accept(server), server, guard, hear, progress);
    if (edge) world.history.note(connection.name, `is at ${edge.name}`);
    this.write('CONNECT', { 'accept-version': '1.2', login: USER, 'client-id': CLIENT_ID, ...fields });
  }

  get connection(): Connection {
    return this.witness.connection;
  }

  get isActive(): boolean {
    return !this.leaving && !this.connection.end;
  }

  write(command: string, fields: Fields = {}, body?: Buffer): Request {
    this.unsent = Buffer.concat([this.unsent, encode(command, fields, body)]);
    return this.witness.clientWrote(command, fields, body?.length ?? 0);
  }

  confirm(command: string, fields: Fields = {}, body?: Buffer): Request {
    return this.write(command, { ...fields, receipt: this.world.name('r') }, body);
  }

  /** Hands the broker this share of what is unsent, which may end in the middle of a frame. */
  transmit(share = 1): void {
    const length = Math.ceil(this.unsent.length * share);
    if (length > 0 && this.socket.writable) this.socket.write(this.unsent.subarray(0, length));
    this.unsent = this.unsent.subarray(length);
  }

  sayGoodbye(): void {
    this.disconnect = this.confirm('DISCONNECT');
    this.leaving = this.disconnect;
  }

  halfClose(): void {
    this.leaving = this.confirm('UNSUBSCRIBE', { id: 'none' });
    this.transmit();
    this.socket.end();
  }

  drop(): void {
    this.world.history.note(this.connection.name, 'drops');
    this.end('lost', !this.leaving);
    this.socket.drop();
  }

  /** Its edge has lost the leader. That spends no retries, unless the connection may have been ending anyway. */
  private cut(): void {
    const { connection, deserves, host } = this;
    const mayBeLost = this.leaving || deserves.has('heart-beat-timeout') || host.refusals.has('slow-consumer');
    connection.cutAt ??= this.world.history.now();
    this.end(mayBeLost ? 'lost' : 'by the broker');
  }

  private hear(frame: Received, relayedAfter?: Moment): Received {
    this.witness.brokerWrote(frame, relayedAfter);
    if (frame.command === 'RECEIPT') this.host.onReceipt?.();
    if (this.disconnect?.confirmedAt) this.end('in good order');
    if (frame.command === 'ERROR') this.hearError(frame.headers);
    return frame;
  }

  private hearError({ code, message }: Received['headers']): void {
    if (this.connection.cutAt && code === 'store-unavailable') return;
    // The broker may have ended a connection just before its client dropped it.
    if (this.connection.end) this.connection.end.isClientsDoing = false;
    if (this.deserves.has(code)) this.end('lost', !MAY_SPARE_DELIVERIES.has(code));
    else if (this.host.refusals.has(code))
      this.end(this.leaving || code === 'slow-consumer' ? 'lost' : 'by the broker');
    else throw new Violation('needless error', `${this.connection.name} was told "${message}"`);
  }

  private closed(): void {
    if (this.connection.end) return;
    this.world.history.note(this.connection.name, 'is closed');
    const isCutShort = this.connection.term.end !== undefined || this.host.refusals.has('memory-full');
    if (!isCutShort && !this.leaving?.confirmedAt && this.deserves.size === 0) {
      throw new Violation('needless error', `${this.connection.name} was closed without a word`);
    }
    // A refused prepare may have failed its deliveries on disk, though a crash kept the ERROR back.
    const isSpared = this.connection.term.end && !this.leaving && !this.deserves.has('bad-destination');
    this.end(isSpared ? 'by the broker' : 'lost');
  }

  private end(how: Ending, isClientsDoing = false): void {
    const at = this.world.history.now();
    this.connection.end ??= { from: this.leaving?.at ?? at, at, how, isClientsDoing };
  }
}
