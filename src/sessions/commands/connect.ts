import type { Identity } from '../../access/access.ts';
import { badHeader, detachedText, type Frame, type Headers, VERSIONS, type Version } from '../../frames/frame.ts';
import { declare } from '../../policy/declared.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import { VERSION } from '../../runtime/version.ts';
import { Login } from '../login.ts';
import type { Session } from '../session.ts';

const LEAST_INTERVAL_MS = 100;
// A user who is being slowed waits for CONNECTED too, but never for as long as the usual connectTimeout.
const LONGEST_LOGIN_WAIT_MS = 1000;
// Some clients pick their dialect from that last word.
const SERVER = `hoofbeat/${VERSION} ActiveMQ-compatible`;

export function connect(session: Session, { headers }: Frame): Promise<void> | undefined {
  const { core, link } = session;
  if (session.version) throw new StompError('already-connected', 'CONNECT came twice. Open a new connection instead.');
  const version = agreeVersion(headers.get('accept-version'));
  session.version = version;
  session.intake.speak(version);
  // The decoder could not know that this frame was 1.0.
  if (version === '1.0') for (const [name, value] of headers) headers.set(name, value.trim());
  const [expectEveryMs, sendEveryMs] = readHeartBeat(headers);
  const declared = declare(declare(undefined, new URLSearchParams(link.query)), headers);
  const refusals = headers.get('refusals');
  if (refusals !== undefined && refusals !== 'receipt') throw badHeader('refusals', refusals, 'receipt, or left out');
  session.takesRefusalsInReceipts = refusals !== undefined;
  const { access } = core;

  const admit = (identity: Identity): Promise<void> | undefined => {
    if (!session.isOpen) return;
    link.admit();
    session.login = new Login(session, identity, detachedText(headers.get('client-id') ?? '') || undefined, declared);
    core.strangers.delete(session);
    session.intake.applyLimits();
    // A reload may have come while the password was being checked.
    if (core.access !== access) session.login.recheck();
    const waitMs = Math.min(session.login.account.reserveWork('logins'), LONGEST_LOGIN_WAIT_MS);
    if (waitMs === 0) return answer();
    return new Promise<void>((resolve) => core.clock.after(waitMs, resolve)).then(answer);
  };
  const answer = (): undefined => {
    if (!session.isOpen) return;
    const heartBeat = `${sendEveryMs},${expectEveryMs}`;
    // Its pong then comes before any SUBSCRIBE, and shows that ack:auto can wait for this client's pongs.
    link.ping?.();
    session.send('CONNECTED', { version, session: session.id, 'heart-beat': heartBeat, server: SERVER, refusals });
    session.pulse.start(sendEveryMs, expectEveryMs);
  };
  const identity = access.logIn({
    login: headers.get('login'),
    passcode: headers.get('passcode'),
    authorization: headers.get('Authorization') ?? headers.get('authorization'),
    remoteAddress: link.remoteAddress,
  });
  return identity instanceof Promise ? identity.then(admit) : admit(identity);
}

function agreeVersion(offer = '1.0'): Version {
  const offered = offer.split(',').map((version) => version.trim());
  const version = VERSIONS.findLast((known) => offered.includes(known));
  if (version) return version;
  throw new StompError('unsupported-version', `STOMP ${quote(offer)} is not spoken here. Offer ${VERSIONS.join()}.`);
}

function readHeartBeat(headers: Headers): [clientSends: number, clientExpects: number] {
  const text = headers.get('heart-beat') ?? '0,0';
  const [, sends, expects] = /^(\d{1,15})\s*,\s*(\d{1,15})$/.exec(text.trim()) ?? [];
  if (!sends || !expects) throw badHeader('heart-beat', text, 'two numbers of milliseconds, such as 10000,10000');
  const agreed = (ms: number): number => ms && Math.max(ms, LEAST_INTERVAL_MS);
  return [agreed(Number(sends)), agreed(Number(expects))];
}
