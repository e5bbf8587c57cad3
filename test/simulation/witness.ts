import type { Fields, Received } from '../support/wire.ts';
import {
  type Connection,
  type Delivery,
  type History,
  type Moment,
  type Prepared,
  type Request,
  type Subscription,
  type Unit,
  Violation,
} from './history.ts';
import { DURABLES, INBOX, NEWS_TOPICS, TEMPORARY_QUEUE, TICKS, WORK_QUEUES } from './plan.ts';
import { bodyOf } from './stream.ts';

/** Watches both ways of one connection and writes down what it sees. It checks what one connection alone can show. */
export class Witness {
  readonly subscriptions = new Map<string, Subscription>();
  readonly transactions = new Map<string, Unit>();
  private readonly deliveries = new WeakMap<Received['headers'], Delivery>();
  /** By the receipt that each asked for. */
  private readonly decisions = new Map<Fields[string], Prepared['decisions'][number]>();
  private readonly touches = new Map<Fields[string], { request: Request; delivery: Delivery | undefined }>();
  private readonly unconfirmed: { request: Request; receipt: Fields[string] }[] = [];

  constructor(
    readonly connection: Connection,
    private readonly history: History,
  ) {}

  get isOwedReceipts(): boolean {
    return this.unconfirmed.some(({ receipt }) => receipt);
  }

  /** Deliveries that the client has yet to ACK or NACK, oldest first. */
  get unsettled(): Delivery[] {
    return [...this.subscriptions.values()]
      .filter(({ fields, unsubscribe, kind }) => fields.ack !== 'auto' && kind !== 'browser' && !unsubscribe)
      .flatMap(({ deliveries }) => deliveries.filter(({ settlement }) => !settlement))
      .sort((a, b) => a.at.order - b.at.order);
  }

  clientWrote(command: string, fields: Fields, bytes: number): Request {
    const { history, connection } = this;
    const request = { connection, at: history.now() };
    const transaction = String(fields.transaction);
    history.note(connection.name, `> ${command}`, { ...fields, bytes: bytes || undefined });
    this.unconfirmed.push({ request, receipt: fields.receipt });

    if (command === 'SEND' && fields.xid) this.sendToXa(request, fields);
    else if (fields.destination === '/ack/touch') this.touch(request, fields);
    else if (command === 'SEND' && fields.destination === TICKS)
      history.crons.push({ request, isCancel: 'schedule-cancel' in fields });
    else if (command === 'SEND') this.send(request, fields, bytes);
    if (command === 'ACK' || command === 'NACK') this.settle(command, request, fields);
    if (command === 'SUBSCRIBE') this.subscribe(request, fields);
    if (command === 'UNSUBSCRIBE') this.unsubscribe(request, fields);
    if (command === 'BEGIN') this.transactions.set(transaction, this.unit(`transaction ${transaction}`, undefined));
    if (command === 'COMMIT' || command === 'ABORT') {
      const unit = this.transactions.get(transaction);
      if (unit) unit[command === 'COMMIT' ? 'commit' : 'abort'] = request;
      this.transactions.delete(transaction);
    }
    return request;
  }

  /** `relayedAfter` is for a message that an edge sends by itself: how far it has got in the leader's frames. */
  brokerWrote(frame: Received, relayedAfter?: Moment): void {
    const { command, headers } = frame;
    this.history.note(this.connection.name, `< ${command}`, headers);
    if (command === 'RECEIPT') this.confirm(headers);
    if (command === 'ERROR' && headers['receipt-id']) this.refuse(headers['receipt-id']);
    if (command === 'MESSAGE') this.deliver(frame, relayedAfter);
  }

  note({ headers }: Received, step: 'offeredAt' | 'writtenAt'): void {
    const delivery = this.deliveries.get(headers);
    if (delivery) delivery[step] = this.history.now();
  }

  private unit(name: string, alone: Request | undefined): Unit {
    const unit = { name, isTransaction: !alone, commit: alone, sends: [], settlements: [] };
    this.history.units.push(unit);
    return unit;
  }

  private unitOf(request: Request, { transaction }: Fields): Unit {
    return this.transactions.get(String(transaction)) ?? this.unit(`a frame of ${this.connection.name}`, request);
  }

  private send(request: Request, fields: Fields, bytes: number): void {
    const unit = this.unitOf(request, fields);
    const destinations = String(fields.destination).split(',');
    const send = { label: Number(fields.label), unit, request, destinations, fields, bytes };
    unit.sends.push(send);
    this.history.sends[send.label] = send;
  }

  private sendToXa(request: Request, fields: Fields): void {
    const [xid, destination, transaction] = [fields.xid, fields.destination, fields.transaction].map(String);
    const unit = this.transactions.get(transaction);
    if (unit) {
      unit.prepared = { xid, request, decisions: [] };
      this.history.prepared.set(xid, unit.prepared);
      this.transactions.delete(transaction);
      return;
    }
    const decision = { destination, request };
    this.history.prepared.get(xid)?.decisions.push(decision);
    this.decisions.set(fields.receipt, decision);
  }

  private touch(request: Request, { id, receipt }: Fields): void {
    this.touches.set(receipt, { request, delivery: this.unsettled.find(({ headers }) => headers.ack === id) });
  }

  private settle(verb: 'ACK' | 'NACK', request: Request, fields: Fields): void {
    const unsettled = this.unsettled;
    const named = unsettled.find(({ headers }) =>
      fields.id
        ? headers.ack === fields.id
        : headers['message-id'] === fields['message-id'] && headers.subscription === fields.subscription,
    );
    if (!named) return;
    const deliveries =
      named.subscription.fields.ack === 'client'
        ? unsettled.filter(({ subscription, at }) => subscription === named.subscription && at.order <= named.at.order)
        : [named];
    const settlement = { verb, unit: this.unitOf(request, fields), request, fields, deliveries };
    settlement.unit.settlements.push(settlement);
    for (const delivery of deliveries) delivery.settlement = settlement;
  }

  private subscribe(request: Request, fields: Fields): void {
    const durable = fields['activemq.subscriptionName'];
    const sources = durable ? [String(durable)] : String(fields.destination).split(',').flatMap(this.expand);
    const kind = fields.browser ? 'browser' : sources[0].startsWith('/topic/') ? 'topic' : 'queue';
    const subscription: Subscription = { id: String(fields.id), request, fields, sources, kind, deliveries: [] };
    this.subscriptions.set(subscription.id, subscription);
    this.history.subscriptions.push(subscription);
  }

  private readonly expand = (name: string): string[] => {
    if (name === TEMPORARY_QUEUE) return [temporaryQueueOf(this.connection)];
    if (!/[*>]$/.test(name)) return [name];
    return [...WORK_QUEUES, ...NEWS_TOPICS, INBOX.readAs].filter((known) => known.startsWith(name.slice(0, -1)));
  };

  private unsubscribe(request: Request, fields: Fields): void {
    const subscription = this.subscriptions.get(String(fields.id));
    if (subscription) subscription.unsubscribe ??= request;
    const name = String(fields['activemq.subscriptionName']);
    if (!(name in DURABLES)) return;
    this.history.deletions.push({ name, request });
    for (const own of this.subscriptions.values()) if (own.sources[0] === name) own.unsubscribe ??= request;
  }

  private confirm(headers: Received['headers']): void {
    const id = headers['receipt-id'];
    const decision = this.decisions.get(id);
    if (decision) decision.outcome = headers.outcome;
    const touch = this.touches.get(id);
    if (touch?.delivery && headers.held === 'true') touch.delivery.touchedAt = touch.request.at;
    for (const subscription of this.subscriptions.values())
      if (subscription.fields.receipt === id) subscription.receipt = headers;
    const at = this.history.now();
    for (const { request } of this.unconfirmed.splice(0, this.turnOf(id) + 1)) request.confirmedAt = at;
  }

  private refuse(id: string): void {
    for (const { request } of this.unconfirmed.splice(this.turnOf(id))) request.isRefused = true;
  }

  private turnOf(id: string): number {
    const index = this.unconfirmed.findIndex(({ receipt }) => receipt);
    if (this.unconfirmed[index]?.receipt !== id) throw new Violation('receipt order', `${id} came out of turn`);
    return index;
  }

  private deliver({ headers, bytes }: Received, relayedAfter: Moment | undefined): void {
    if (headers.browser === 'end') return;
    const { history } = this;
    if (headers.destination === TICKS) return void history.ticks.set(headers['message-id'], Number(headers.timestamp));
    const subscription = this.subscriptions.get(headers.subscription);
    const send = history.sends[Number(headers.label)];
    const what = `message ${headers.label} on ${headers.subscription}`;
    const isConfirmed = (request: Request | undefined) =>
      request?.confirmedAt && request.confirmedAt.order < (relayedAfter?.order ?? Infinity);
    if (!subscription || !isConfirmed(subscription.request) || isConfirmed(subscription.unsubscribe)) {
      throw new Violation('receipt order', `${what} came outside its subscription's receipts`);
    }
    if (!send || !bytes.equals(bodyOf(send.label, send.bytes)) || headers.n !== String(send.fields.n)) {
      throw new Violation('changed', `${what} is not as it was sent`);
    }
    const delivery = { at: history.now(), subscription, headers, send, isRelayed: relayedAfter !== undefined };
    this.deliveries.set(headers, delivery);
    subscription.deliveries.push(delivery);
    history.deliveries.push(delivery);
    if (headers['reply-to']) history.replyAddresses.set(headers['reply-to'], send.request.connection);
  }
}

export const temporaryQueueOf = ({ name }: Connection) => `the temporary queue of ${name}`;
