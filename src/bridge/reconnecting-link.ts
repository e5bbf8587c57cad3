import { reconnectDelay, STEADY_MS } from '../client/backoff.ts';
import type { Frame } from '../frames/frame.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { BrokerLink, type Problem } from './broker-link.ts';
import type { Endpoint } from './endpoint.ts';

const LONGEST_WAIT_MS = 3000;

export interface ReconnectingEvents {
  opened(link: BrokerLink): void;
  received?(message: Frame, link: BrokerLink): void;
  /** After each lost link and each failed try. */
  ended(problem: Problem): void;
}

/** Keeps one link to a broker open, with waits that grow until a link lasts or carries a message. */
export class ReconnectingLink {
  /** The link that is logged in, if there is one. */
  link: BrokerLink | undefined;
  private latest: BrokerLink | undefined;
  private failures = 0;
  private wait: Alarm | undefined;
  private onClosed: (() => void) | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly clientId: string | undefined,
    private readonly clock: Clock,
    private readonly events: ReconnectingEvents,
  ) {}

  connect(): void {
    let openedAt = Infinity;
    const link: BrokerLink = new BrokerLink(this.endpoint, this.clientId, this.clock, {
      opened: () => {
        openedAt = this.clock.uptime();
        this.link = link;
        this.events.opened(link);
      },
      received: (message) => this.events.received?.(message, link),
      ended: (problem) => {
        this.link = undefined;
        if (this.onClosed) return this.onClosed();
        if (this.clock.uptime() - openedAt > STEADY_MS) this.resetWaits();
        // Even the first try waits, so that a full queue is not asked again at once.
        this.wait = this.clock.after(reconnectDelay(++this.failures + 1, 1, LONGEST_WAIT_MS), () => this.connect());
        this.events.ended(problem);
      },
    });
    this.latest = link;
  }

  resetWaits(): void {
    this.failures = 0;
  }

  /** Resolves with whether the broker confirmed, within `timeoutMs`, all that was sent on the open link. */
  close(timeoutMs: number): Promise<boolean> {
    const { link } = this;
    const drop = (): void => this.latest?.lose('The bridge has stopped.');
    this.wait?.cancel();
    return new Promise((resolve) => {
      let isConfirmed = false;
      const timeout = link && this.clock.after(timeoutMs, drop);
      this.onClosed = () => {
        timeout?.cancel();
        resolve(isConfirmed);
      };
      if (!link) {
        drop();
        resolve(false);
        return;
      }
      link.setPaused(false);
      link.send('DISCONNECT', [], (refusal) => {
        isConfirmed = !refusal;
        drop();
      });
    });
  }
}
