import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '../../../bench/stomp/connection.ts';
import type { Frame } from '../../../bench/stomp/frame.ts';
import type { Random } from '../../simulation/random.ts';
import { LOGIN, PROXY } from './deployment.ts';

const REDIAL_MS = 100;
const PUBLISH_MS = 100;
const MOST_UNCONFIRMED = 20;
const PAGES_PER_SUBSCRIPTION = 4;

const [NEWS, SPORT, ALERTS, TICKER] = [
  '/topic/feed.news',
  '/topic/feed.sport',
  '/user/ann/topic/alerts',
  '/topic/ticker',
];

/** The ticker keeps too little for a page that is away for long, which must then be told. The others keep all. */
export const HISTORIES = [
  { match: '/topic/feed.>', history: { messages: 100_000 } },
  { match: '/user/topic/>', history: { messages: 100_000, maxAge: 0 } },
  { match: TICKER, history: { messages: 20 } },
];

/** What pages subscribe to, and the topics that each name takes in. */
const SUBSCRIPTIONS: Record<string, string[]> = {
  [NEWS]: [NEWS],
  '/topic/feed.*': [NEWS, SPORT],
  '/user/topic/>': [ALERTS],
  [TICKER]: [TICKER],
};

interface Page {
  name: string;
  destination: string;
  lastId?: string;
  /** The number of the last message from each topic. */
  shown: Map<string, number>;
  wasToldOfGap: boolean;
}

/** Publishers that number each topic's messages, and pages that must see 1, 2, 3 and so on over all their connections. */
export class Pages {
  readonly totals = { deliveries: 0, resumes: 0, toldGaps: 0 };
  readonly confirmed = new Map([NEWS, SPORT, ALERTS, TICKER].map((topic) => [topic, 0]));
  isPublishing = false;
  private readonly faults: string[] = [];
  private readonly pages: Page[] = [];
  private readonly connections = new Set<Connection>();
  private isRunning = true;

  constructor(private readonly random: Random) {
    for (const topic of this.confirmed.keys()) void this.stayOn(PROXY.tcp, (line) => this.publish(line, topic));
    for (const [destination, topics] of Object.entries(SUBSCRIPTIONS)) {
      for (let n = 1; n <= PAGES_PER_SUBSCRIPTION; n++) {
        const shown = new Map(topics.map((topic) => [topic, 0]));
        const page = { name: `Page ${n} of ${destination}`, destination, shown, wasToldOfGap: false };
        this.pages.push(page);
        void this.stayOn(PROXY.ws, (line) => this.listen(line, page, n % 2 === 0));
      }
    }
  }

  get haveSubscribed(): boolean {
    return this.pages.every(({ lastId }) => lastId);
  }

  stop(): void {
    this.isRunning = false;
    for (const connection of this.connections) connection.drop();
  }

  /** The pages that have yet to show each topic's message of the given number. */
  behind(numbers = this.confirmed): string[] {
    return this.pages.flatMap(({ name, shown }) =>
      [...numbers]
        .filter(([topic, number]) => (shown.get(topic) ?? number) < number)
        .map(([topic, number]) => `${name} has stopped at ${shown.get(topic)} of ${number} in ${topic}.`),
    );
  }

  audit(): string[] {
    return [...this.faults, ...this.behind()];
  }

  private async stayOn(url: string, role: (connection: Connection) => Promise<void>): Promise<void> {
    for (; this.isRunning; await sleep(REDIAL_MS)) {
      const connection = await Connection.open({ url }, LOGIN).catch(() => undefined);
      if (!connection) continue;
      this.connections.add(connection);
      await role(connection);
      this.connections.delete(connection);
    }
  }

  /** Starts again from the first message that was not confirmed, with the same keys. */
  private async publish(connection: Connection, topic: string): Promise<void> {
    const confirmed = () => this.confirmed.get(topic) as number;
    let sent = confirmed();
    const pacer = setInterval(() => {
      if (!this.isPublishing || sent - confirmed() >= MOST_UNCONFIRMED) return;
      const number = ++sent;
      const head = `SEND\ndestination:${topic}\ntopic:${topic}\nidempotency-key:${number}\n`;
      connection.write(head, String(number), () => this.confirmed.set(topic, number));
    }, PUBLISH_MS);
    await connection.ended;
    clearInterval(pacer);
  }

  /** Does as docs/history.md says. A page that `leaves` also hangs up by itself, so that it resumes in calm times too. */
  private async listen(connection: Connection, page: Page, leaves: boolean): Promise<void> {
    const resume = page.lastId ? `last-message-id:${page.lastId}\n` : '';
    connection.onMessage = (message) => this.show(page, message);
    connection.write(`SUBSCRIBE\nid:1\ndestination:${page.destination}\n${resume}`, '', (receipt) => {
      if (resume) this.totals.resumes++;
      if (receipt.header('recovered') === 'true') return;
      if (resume) this.hearOfGap(page);
      page.lastId = receipt.header('position');
    });
    const leaving = leaves ? setTimeout(() => connection.drop(), this.random.between(50, 6000)) : undefined;
    await connection.ended;
    clearTimeout(leaving);
  }

  private hearOfGap(page: Page): void {
    if (page.destination !== TICKER) this.faults.push(`${page.name} was told of a gap, though history has all.`);
    this.totals.toldGaps++;
    page.wasToldOfGap = true;
  }

  private show(page: Page, message: Frame): void {
    const [topic, number] = [message.header('topic') as string, Number(message.body)];
    const last = page.shown.get(topic) as number;
    if (number <= last) this.faults.push(`${page.name} has a repeat in ${topic}: ${number} after ${last}.`);
    if (number > last + 1 && !page.wasToldOfGap) {
      this.faults.push(`${page.name} has a silent gap in ${topic}: ${number} after ${last}.`);
    }
    this.totals.deliveries++;
    page.shown.set(topic, number);
    page.lastId = message.header('message-id');
    page.wasToldOfGap = false;
  }
}
