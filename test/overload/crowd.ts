import { times } from '../../bench/harness/target.ts';
import { Connection, Refusal } from '../../bench/stomp/connection.ts';
import { type Frame, type Headers, headerLines } from '../../bench/stomp/frame.ts';
import { ADMIN_AUTHORIZATION, loginOf } from './config.ts';
import { filler, type Outgoing, sendFrames, subscribeFrames, targetOf } from './frames.ts';
import { type Action, type Bulk, type ClientAction, KIB, type Subscribe, type Unfinished } from './plan.ts';

const BATCH_BYTES = 512 * KIB;
const DUE_AFTER_MS = 1500;
const DEAD_LETTERS = '/queue/ActiveMQ.DLQ';

/** The codes that this action can earn. All its frames are well formed and allowed, so any other is the broker's fault. */
function expectedCodes(action: ClientAction): string[] {
  const codes = ['memory-full'];
  if (action.role !== 'service') codes.push('quota-exceeded', 'too-many-connections');
  if (action.verb === 'subscribe') {
    codes.push('too-many-subscriptions', 'too-many-destinations', 'slow-consumer');
    if (action.durable || action.family.kind === 'virtual-topic') codes.push('disk-full');
  }
  if (action.verb === 'send') {
    codes.push('disk-full', 'too-many-destinations', 'transaction-too-large');
    if (action.family.maxMessages > 0) codes.push('destination-full');
    if (action.family.kind.startsWith('temp')) codes.push('slow-consumer');
    if (action.family.kind.startsWith('temp') || action.extra === 'reply-to') codes.push('too-many-subscriptions');
    if (action.transaction === 'prepare' && action.role !== 'service') codes.push('forbidden');
    if (action.transaction === 'prepare' && action.family.kind.startsWith('temp')) codes.push('bad-destination');
    if (action.transaction === 'open') codes.push('too-many-transactions');
  }
  return codes;
}

/** The clients that carry out a plan's actions. They stay connected until `dropAll`, unless their action says otherwise. */
export class Crowd {
  /** How often each code was given. `closed` is an end with no ERROR, which a reset can overtake. */
  readonly refusals: Record<string, number> = {};
  framesAnswered = 0;
  peakConnections = 0;
  /** When the last of the messages that are scheduled together falls due. */
  dueAt = 0;
  private readonly open = new Set<Connection>();
  private serial = 0;

  constructor(
    private readonly urls: Record<'ws' | 'tcp' | 'http', string>,
    private readonly onFault: (fault: Error) => void,
  ) {}

  async perform(action: Action): Promise<void> {
    if (!('role' in action)) return this.bulk(action);
    const serial = ++this.serial;
    const dueAt = Date.now() + DUE_AFTER_MS;
    if (action.verb === 'send' && (action.schedule !== 'none' || action.expiry === 'together')) this.dueAt = dueAt;
    await times(action.connections, async (index) => {
      const connection = await this.connect(action, index, `client-${serial}-${index}`);
      if (!connection) return;
      if (action.verb === 'subscribe') await this.subscribe(connection, action, index);
      else if (action.verb === 'send') await this.write(connection, action, sendFrames(action, index, dueAt));
      else await this.leaveUnfinished(connection, action);
    });
  }

  dropAll(): void {
    for (const connection of this.open) connection.drop();
  }

  private async connect(action: ClientAction, index: number, clientId: string): Promise<Connection | undefined> {
    const login = await loginOf(action.role, index % action.users);
    const headers = { ...login, 'client-id': clientId, refusals: action.persists ? 'receipt' : undefined };
    const connection = await Connection.open({ url: this.urls[action.transport] }, headers).catch((reason) =>
      this.judge(reason, action),
    );
    if (!connection) return undefined;
    this.peakConnections = Math.max(this.peakConnections, this.open.add(connection).size);
    void connection.ended.then((reason) => {
      this.open.delete(connection);
      if (reason) this.judge(reason, action);
    });
    return connection;
  }

  private async subscribe(connection: Connection, action: Subscribe, index: number): Promise<void> {
    const { reader, ack } = action;
    if (ack !== 'auto' && (reader === 'acks' || reader === 'nacks')) {
      connection.onMessage = (message) =>
        connection.send(reader === 'acks' ? 'ACK' : 'NACK', { id: message.header('ack') });
    }
    await this.write(connection, action, subscribeFrames(action, index));
    if (reader === 'stalls') connection.wire.socket.pause();
    if (reader === 'leaves') connection.drop();
  }

  /** Resolves once the broker has dealt with all the frames, or has ended the connection. */
  private async write(connection: Connection, action: ClientAction, frames: Iterable<Outgoing>): Promise<void> {
    const neverBegun = new Set<unknown>();
    const onReceipt =
      (command: string, { transaction }: Headers) =>
      (receipt: Frame) => {
        const code = receipt.header('refused');
        if (code && command === 'BEGIN') neverBegun.add(transaction);
        if (code && !(code === 'unknown-transaction' && neverBegun.has(transaction)))
          this.judge(new Refusal(receipt), action);
      };
    let batch = { frames: 0, bytes: 0 };
    const isAnswered = async () => {
      const [{ status }] = await Promise.allSettled([connection.request('UNSUBSCRIBE', { id: 'none' })]);
      if (status === 'fulfilled') this.framesAnswered += batch.frames;
      batch = { frames: 0, bytes: 0 };
      return status === 'fulfilled';
    };
    for (const [command, headers, body = ''] of frames) {
      const head = `${command}\n${headerLines(headers)}`;
      connection.write(head, body, action.persists ? onReceipt(command, headers) : undefined);
      batch.frames++;
      batch.bytes += head.length + body.length;
      if (batch.bytes > BATCH_BYTES && !(await isAnswered())) return;
    }
    await isAnswered();
  }

  // Nothing waits for these bytes to be read, since a broker may rightly leave them in the socket.
  private leaveUnfinished(connection: Connection, { family, size }: Unfinished): void {
    connection.wire.write(`SEND\ndestination:${targetOf(family, 0)}\ncontent-length:${size + 1}\n\n${filler(size)}`);
  }

  private async bulk({ verb, family }: Bulk): Promise<void> {
    const destination = verb !== 'replay' && family.kind === 'queue' ? targetOf(family, 0) : DEAD_LETTERS;
    const query = new URLSearchParams({ destination, ...(verb === 'move' && { to: '/queue/bystander.moved' }) });
    const request = { method: 'POST', headers: { authorization: ADMIN_AUTHORIZATION } };
    const response = await fetch(`${this.urls.http}/api/${verb}?${query}`, request);
    const answer = await response.json();
    // A purge is never refused. A move needs room for its copies, and perhaps a new queue.
    const expected = verb === 'purge' ? [] : ['disk-full', 'too-many-destinations'];
    if (response.ok || expected.includes(answer.code)) return;
    this.onFault(new Error(`An admin's ${verb} was refused: ${JSON.stringify(answer)}`));
  }

  private judge(reason: Error, action: ClientAction): undefined {
    const code = reason instanceof Refusal ? String(reason.code) : 'closed';
    this.refusals[code] = (this.refusals[code] ?? 0) + 1;
    if (code === 'closed' || expectedCodes(action).includes(code)) return;
    this.onFault(new Error(`A ${action.role}'s ${action.verb} got the unexpected code ${code}. ${reason.message}`));
  }
}
