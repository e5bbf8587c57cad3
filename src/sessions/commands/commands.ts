import { type Frame, requiredHeader } from '../../frames/frame.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Session } from '../session.ts';
import { acknowledge, failureOf } from './acknowledge.ts';
import { connect } from './connect.ts';
import { commit, send } from './send.ts';
import { subscribe, unsubscribe } from './subscribe.ts';

export function isConnect(command: string): boolean {
  return command === 'CONNECT' || command === 'STOMP';
}

export function notConnected(command: string): StompError {
  const cure = / HTTP\/[\d.]+$/.test(command) ? 'HTTP and WebSocket have other ports' : 'Send CONNECT first';
  return new StompError('not-connected', `${quote(command)} came before CONNECT. ${cure}.`);
}

/** Carries out one frame. If it gives a promise, the next frame waits for that. A refusal is a StompError. */
export function obey(session: Session, frame: Frame): Promise<void> | undefined {
  const { command, headers } = frame;
  const { login, transactions } = session;
  if (isConnect(command)) return connect(session, frame);
  if (!login) throw notConnected(command);

  let unfinished: Promise<void> | undefined;
  switch (command) {
    case 'SEND':
      unfinished = send(session, login, frame);
      break;
    case 'ACK':
      acknowledge(session, frame, undefined);
      break;
    case 'NACK':
      acknowledge(session, frame, failureOf(headers));
      break;
    case 'BEGIN':
      transactions.begin(requiredHeader(frame, 'transaction'));
      break;
    case 'COMMIT':
      unfinished = commit(session, login, transactions.named(requiredHeader(frame, 'transaction')));
      break;
    case 'ABORT':
      transactions.abort(transactions.named(requiredHeader(frame, 'transaction')));
      break;
    case 'SUBSCRIBE':
      // It sends its own receipt, which says where it starts.
      subscribe(session, login, frame);
      return undefined;
    case 'UNSUBSCRIBE':
      unsubscribe(session, login, frame);
      break;
    case 'DISCONNECT':
      session.disconnect(headers);
      return undefined;
    default:
      throw new StompError('unknown-command', `${quote(command)} is not a STOMP command. Check its spelling and case.`);
  }
  if (unfinished) return unfinished.then(() => (session.isOpen ? session.confirm(headers) : undefined));
  session.confirm(headers);
  return undefined;
}
