import type { Alarm, Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Session } from './session.ts';

const LEAST_SILENCE_MS = 3000;
// Hidden Chrome tabs run timers once a minute, but still answer pings.
const BROWSER_SILENCE_MS = 90_000;
// Proxies close a WebSocket that is quiet for 30 to 60 seconds.
const PING_EVERY_MS = 25_000;

/** The times that one connection must keep: to log in, and to beat in both directions. It has one alarm for them all. */
export class Pulse {
  private readonly clock: Clock;
  private beatEveryMs = Infinity;
  private mostSilenceMs = Infinity;
  private heardAt = 0;
  private pingedAt: number;
  private hasAnswered = false;
  private alarm: Alarm | undefined;

  constructor(private readonly session: Session) {
    const { clock, settings } = session.core;
    const ms = settings.limits.connectTimeout;
    this.clock = clock;
    this.pingedAt = clock.uptime();
    this.alarm = clock.after(ms, () => {
      const message = `No CONNECT was completed within limits.connectTimeout, ${ms} ms. Send it first, and end it with a NUL.`;
      session.refuse(new StompError('connect-timeout', message));
    });
  }

  /** An interval of 0 is none. */
  start(sendEveryMs: number, expectEveryMs: number): void {
    // Some clients allow a beat to be only 100 ms late.
    if (sendEveryMs > 0) this.beatEveryMs = sendEveryMs / 2;
    if (expectEveryMs > 0) this.mostSilenceMs = Math.max(2 * expectEveryMs, LEAST_SILENCE_MS);
    this.heard();
    this.sleep();
  }

  stop(): void {
    this.alarm?.cancel();
    this.alarm = undefined;
  }

  heard(): void {
    if (this.mostSilenceMs === Infinity) return;
    this.heardAt = this.clock.uptime();
    if (!this.hasAnswered) return;
    this.hasAnswered = false;
    this.sleep();
  }

  answeredPing(): void {
    this.hasAnswered ||= this.session.link.isBrowser && this.pingedAt > this.heardAt;
  }

  private get giveUpAt(): number {
    if (!this.session.isOpen) return Infinity;
    return this.heardAt + Math.max(this.mostSilenceMs, this.hasAnswered ? BROWSER_SILENCE_MS : 0);
  }

  private get pingAt(): number {
    const { link } = this.session;
    if (!link.ping) return Infinity;
    // Late enough that a page which beats on time is not asked.
    const askAt = this.heardAt + this.mostSilenceMs * 0.6;
    const forProxies = Math.max(this.pingedAt, link.lastSentAt) + PING_EVERY_MS;
    return link.isBrowser && this.pingedAt < askAt ? Math.min(askAt, forProxies) : forProxies;
  }

  private sleep(): void {
    const wakeAt = Math.min(this.session.link.lastSentAt + this.beatEveryMs, this.pingAt, this.giveUpAt);
    this.stop();
    if (wakeAt === Infinity) return;
    // The sockets are read first, so that a pause of the broker's own is not taken for the client's silence.
    const alarm = this.clock.after(Math.max(0, wakeAt - this.clock.uptime()), () =>
      this.clock.nextTurn(() => this.alarm === alarm && this.wake()),
    );
    this.alarm = alarm;
  }

  private wake(): void {
    const { link, intake } = this.session;
    const now = this.clock.uptime();
    if (!intake.isReading) this.heardAt = now;
    if (now >= this.giveUpAt) {
      const message = `Nothing came for ${Math.round(now - this.heardAt)} ms. Send the heart-beats that CONNECT offered, or offer none.`;
      this.session.refuse(new StompError('heart-beat-timeout', message));
    }
    if (now >= link.lastSentAt + this.beatEveryMs) link.beat();
    if (now >= this.pingAt) {
      this.pingedAt = now;
      link.ping?.();
    }
    this.sleep();
  }
}
