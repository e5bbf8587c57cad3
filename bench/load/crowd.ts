import type { Figures } from '../harness/report.ts';
import { Script } from '../harness/script.ts';
import { type Clients, times } from '../harness/target.ts';
import type { Connection } from '../stomp/connection.ts';
import type { Headers } from '../stomp/frame.ts';
import { AUDIENCES, type AudienceName, bodyOf } from './audiences.ts';
import type { Order } from './pages.ts';

const PAGES = new URL('./pages.ts', import.meta.url);
/** Each page is an open file at both ends. So many fit in a process that may have 20,000. */
export const PAGES_A_PROCESS = 15_000;
const DIALS_AT_ONCE = 200;
const SENDS_AT_ONCE = 500;

export interface CrowdOptions {
  /** How many pages there will be in the end. */
  size: number;
  /** What each page subscribes to. */
  audiences: AudienceName[];
  heartBeatMs?: number;
  loginOf(user: number): Promise<Headers>;
}

/** More pages than one process or one address can hold. Each part has a process and a loopback address of its own. */
export class Crowd {
  private readonly parts: Script[];
  private size = 0;
  private rounds = 0;

  constructor(
    private readonly clients: Clients,
    private readonly options: CrowdOptions,
  ) {
    this.parts = Array.from({ length: Math.ceil(options.size / PAGES_A_PROCESS) }, () => new Script(PAGES));
  }

  get pids(): number[] {
    return this.parts.map(({ pid }) => pid);
  }

  /** Connects and subscribes more pages, each as a new user, until there are `size`. */
  async growTo(size: number): Promise<Figures> {
    const { clients, parts, size: first } = this;
    const { audiences, heartBeatMs = 0, loginOf } = this.options;
    const all = await times(size - first, async (index) => ({
      user: first + index,
      login: await loginOf(first + index),
    }));
    const common = { url: clients.target.url, audiences, heartBeatMs, atOnce: Math.ceil(DIALS_AT_ONCE / parts.length) };
    let refusals = 0;
    const figures = await clients.rateOf('page', async () => {
      const answers = await this.tellAll((part) => {
        const users = all.filter(({ user }) => user % parts.length === part);
        return { join: { ...common, localAddress: `127.0.0.${2 + part}`, users } };
      });
      for (const answer of answers) refusals += answer.refusals as number;
      return all.length;
    });
    this.size = size;
    return { ...figures, 'refused by a full worker': refusals || undefined };
  }

  /** Brings each page one message, `rounds` times over, and waits for them all. */
  reach(audience: AudienceName, service: Connection, rounds = 1): Promise<Figures> {
    const { size } = this;
    const destinations = [...new Set(Array.from({ length: size }, (_, user) => AUDIENCES[audience].destination(user)))];
    const send = (index: number): Promise<unknown> => {
      const destination = destinations[index] as string;
      return service.request('SEND', { destination }, bodyOf(this.rounds, destination));
    };
    return this.clients.rateOf('delivery', async () => {
      for (let done = 0; done < rounds; done++) {
        this.rounds++;
        await times(destinations.length, send, SENDS_AT_ONCE);
        await this.tellAll(() => ({ awaitRounds: this.rounds }));
      }
      return rounds * size;
    });
  }

  /** Rejects if a page has lost its connection. */
  async check(): Promise<void> {
    await this.tellAll(() => ({ awaitRounds: this.rounds }));
  }

  drop(): void {
    for (const part of this.parts) part.kill();
  }

  private tellAll(orderFor: (part: number) => Order): Promise<Figures[]> {
    return Promise.all(this.parts.map((part, index) => part.ask(orderFor(index))));
  }
}
