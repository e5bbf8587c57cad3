import type { Alarm, Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { TurnLimit } from '../runtime/turn-limit.ts';
import type { ConnectionContext } from './context.ts';
import type { Link } from './link.ts';

const LEAST_SILENCE_MS = 3000;
// Hidden Chrome tabs run timers once a minute, but still answer pings.
const BROWSER_SILENCE_MS = 90_000;
// Proxies close a WebSocket that is quiet for 30 to 60 seconds.
const PING_EVERY_MS = 25_000;

/** A connection, as its heart-beats see it. */
export interface HeartBeatTarget {
  readonly isOpen: boolean;
  /** Whether more would be read if it came, so that silence is the client's. */
  readonly isReading: boolean;
  refuse(error: StompError): void;
}

/** The times that one connection must keep: to log in, and to beat in both directions. It has one alarm for them all. */
export class HeartBeats {
  private readonly clock: Clock;
  private readonly endings: TurnLimit;
  private beatEveryMs = Infinity;
  private mostSilenceMs = Infinity;
  private receivedAt = 0;
  private pingedAt: number;
  /** A browser has answered a ping since it last sent data, so it is alive and may only be throttled. */
  private hasAnswered = false;
  private alarm: Alarm | undefined;

  constructor(
    { clock, limits, endings }: Pick<ConnectionContext, 'clock' | 'limits' | 'endings'>,
    private readonly link: Pick<Link, 'isBrowser' | 'lastSentAt' | 'beat' | 'ping'>,
    private readonly connection: HeartBeatTarget,
  ) {
    const ms = limits.connectTimeout;
    this.clock = clock;
    this.endings = endings;
    this.pingedAt = clock.uptime();
    const alarm = clock.after(ms, () => {
      const message = `No CONNECT was completed within limits.connectTimeout, ${ms} ms. Send it first, and end it with a NUL.`;
      endings.run(() => this.alarm === alarm && connection.refuse(new StompError('connect-timeout', message)));
    });
    this.alarm = alarm;
  }

  /** An interval of 0 is none. */
  start(sendEveryMs: number, expectEveryMs: number): void {
    // STOMP 1.2, "Heart-beating": data must be sent at least once in each interval.
    // Some clients allow a beat to be only 100 ms late.
    if (sendEveryMs > 0) this.beatEveryMs = sendEveryMs / 2;
    // STOMP 1.2, "Heart-beating": the receiver should allow an error margin.
    if (expectEveryMs > 0) this.mostSilenceMs = Math.max(2 * expectEveryMs, LEAST_SILENCE_MS);
    this.received();
    this.setAlarm();
  }

  stop(): void {
    this.alarm?.cancel();
    this.alarm = undefined;
  }

  received(): void {
    if (this.mostSilenceMs === Infinity) return;
    this.receivedAt = this.clock.uptime();
    if (!this.hasAnswered) return;
    this.hasAnswered = false;
    this.setAlarm();
  }

  answeredPing(): void {
    this.hasAnswered ||= this.link.isBrowser && this.pingedAt > this.receivedAt;
  }

  private get giveUpAt(): number {
    if (!this.connection.isOpen) return Infinity;
    return this.receivedAt + Math.max(this.mostSilenceMs, this.hasAnswered ? BROWSER_SILENCE_MS : 0);
  }

  private get pingAt(): number {
    const { link } = this;
    if (!link.ping) return Infinity;
    // Late enough that a page which beats on time is not pinged.
    const askAt = this.receivedAt + this.mostSilenceMs * 0.6;
    const forProxies = Math.max(this.pingedAt, link.lastSentAt) + PING_EVERY_MS;
    return link.isBrowser && this.pingedAt < askAt ? Math.min(askAt, forProxies) : forProxies;
  }

  private setAlarm(): void {
    const wakeAt = Math.min(this.link.lastSentAt + this.beatEveryMs, this.pingAt, this.giveUpAt);
    this.stop();
    if (wakeAt === Infinity) return;
    // The sockets are read first, so that a pause of the broker's own is not taken for the client's silence.
    const alarm = this.clock.after(Math.max(0, wakeAt - this.clock.uptime()), () =>
      this.clock.nextTurn(() => this.wake(alarm)),
    );
    this.alarm = alarm;
  }

  private wake(alarm: Alarm): void {
    const check = (): unknown => this.alarm === alarm && this.check();
    if (this.clock.uptime() >= this.giveUpAt) this.endings.run(check);
    else check();
  }

  private check(): void {
    const { link, connection } = this;
    const now = this.clock.uptime();
    if (!connection.isReading) this.receivedAt = now;
    if (now >= this.giveUpAt) {
      const message = `Nothing came for ${Math.round(now - this.receivedAt)} ms. Send the heart-beats that CONNECT offered, or offer none.`;
      this.connection.refuse(new StompError('heart-beat-timeout', message));
    }
    if (now >= link.lastSentAt + this.beatEveryMs) link.beat();
    if (now >= this.pingAt) {
      this.pingedAt = now;
      link.ping?.();
    }
    this.setAlarm();
  }
}
