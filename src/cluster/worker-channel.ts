// The IPC channel between a parent and a worker. Clients' frames do not pass here, but on the worker's stream.
import type { SendHandle, Serializable } from 'node:child_process';
import type { BrokerIdentity } from '../admin/processes.ts';
import type { AuthorizeAnswer, AuthorizeQuestion, Settings } from '../config/settings.ts';
import type { Log } from '../runtime/log.ts';
import type { Certificates, ListenerName } from '../transports/certificates.ts';
import type { Peer } from './hello.ts';

export interface WorkerConfig {
  settings: Settings;
  certificates: Certificates;
  /** Where `auth.authorize.url` is a function, it stays in the parent. This number changes when the function does. */
  authorizeVersion: number | undefined;
}

/** What a parent asks of a worker. */
export type WorkerCalls = {
  start(config: WorkerConfig, broker: BrokerIdentity, parent: { path: string }): Promise<void>;
  reload(config: WorkerConfig): Promise<void>;
  /** Links to this leader, and again whenever the link ends. With none, it closes its connections and its ports. */
  follow(leader: Peer | undefined): Promise<void>;
  /** Comes before a handover. */
  postponeCloses(): Promise<void>;
  /** The worker ends when it has drained. */
  stop(drainMs: number): Promise<void>;
  ping(): Promise<void>;
};

/** What a worker asks of its parent. */
export type ParentCalls = {
  log(level: keyof Log, fields: object, message: string): Promise<void>;
  setServing(isServing: boolean): Promise<void>;
  /** One of a port's sockets, or none after the last. */
  borrowSocket(name: ListenerName, index: number): Promise<Lent | undefined>;
  authorize(question: AuthorizeQuestion): Promise<AuthorizeAnswer>;
};

/** A result that is a file descriptor, and so travels beside the message. */
export class Lent {
  constructor(readonly handle: object) {}
}

type Calls = Record<string, (...values: never[]) => Promise<unknown>>;
type Message = { id: number; name?: string; values?: never[]; result?: unknown; failure?: string };

interface Process {
  send?(message: Serializable, handle: SendHandle, sent: (error: Error | null) => void): boolean;
  on(event: string, listener: (message: Message, handle?: object) => void): unknown;
}

/** Calls the functions of the process at the other end, and answers its calls. */
export class WorkerChannel<Theirs extends Calls> {
  private readonly waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  private lastId = 0;

  constructor(
    private readonly other: Process,
    private readonly ours: Calls,
  ) {
    other.on('message', (message, handle) => (message.name ? this.answer(message) : this.settle(message, handle)));
    other.on('disconnect', () => {
      for (const id of this.waiting.keys()) this.settle({ id, failure: 'the process has ended' });
    });
  }

  call<Name extends keyof Theirs & string>(name: Name, ...values: Parameters<Theirs[Name]>): ReturnType<Theirs[Name]> {
    const id = ++this.lastId;
    return new Promise((resolve, reject) => {
      this.waiting.set(id, { resolve, reject });
      this.other.send?.(
        { id, name, values },
        undefined,
        (error) => error && this.settle({ id, failure: error.message }),
      );
    }) as ReturnType<Theirs[Name]>;
  }

  private async answer({ id, name = '', values = [] }: Message): Promise<void> {
    const reply = (fields: object, handle?: object): unknown =>
      this.other.send?.({ id, ...fields }, handle as SendHandle, () => {});
    try {
      const result = await this.ours[name]?.(...values);
      if (result instanceof Lent) reply({}, result.handle);
      else reply({ result });
    } catch (error) {
      reply({ failure: error instanceof Error ? error.message : String(error) });
    }
  }

  private settle({ id, result, failure }: Message, handle?: object): void {
    const call = this.waiting.get(id);
    this.waiting.delete(id);
    if (failure === undefined) call?.resolve(handle ? new Lent(handle) : result);
    else call?.reject(new Error(failure));
  }
}
