import type { Frame } from '../frames/frame.ts';
import type { HeaderFields } from '../frames/headers.ts';
import type { Clock } from '../runtime/clock.ts';
import { BrokerLink, type Problem, type Product } from './broker-link.ts';
import type { Endpoint, Side } from './endpoint.ts';

/** A problem, and the broker that it is with. */
export class LinkError extends Error {
  constructor(
    readonly side: Side,
    readonly problem: Problem,
  ) {
    super(problem.message);
  }
}

/** One link, used by asking and waiting. Its end or a refusal is a LinkError. */
export class AwaitedLink {
  readonly link: BrokerLink;
  onMessage: (message: Frame) => void = () => {};
  private onOpened: () => void = () => {};
  private readonly waiters = new Set<(error: LinkError) => void>();
  private ending: LinkError | undefined;

  constructor(
    private readonly side: Side,
    endpoint: Endpoint,
    clock: Clock,
  ) {
    this.link = new BrokerLink(endpoint, undefined, clock, {
      opened: () => this.onOpened(),
      received: (message) => this.onMessage(message),
      ended: (problem) => {
        this.ending = new LinkError(side, problem);
        for (const reject of this.waiters) reject(this.ending);
      },
    });
  }

  /** Waits for CONNECTED. */
  async expect(product: Product, name: string): Promise<void> {
    const opened = new Promise<void>((resolve) => {
      this.onOpened = resolve;
    });
    await this.unlessLost(opened);
    if (this.link.product === product) return;
    const message = `It is not ${name}. --scheduled moves only from ActiveMQ Classic to Hoofbeat.`;
    throw new LinkError(this.side, { message, isRefusal: false });
  }

  request(command: string, headers: HeaderFields, body?: Buffer): Promise<void> {
    return this.unlessLost(
      new Promise((resolve) =>
        this.link.send(command, headers, (refusal) => (refusal ? this.link.end(refusal) : resolve()), body),
      ),
    );
  }

  unlessLost(work: Promise<void>): Promise<void> {
    return new Promise<void>((resolve, reject) => {
      if (this.ending) return reject(this.ending);
      this.waiters.add(reject);
      void work.then(() => {
        this.waiters.delete(reject);
        resolve();
      });
    });
  }
}
