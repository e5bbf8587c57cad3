import { randomUUID } from 'node:crypto';
import { Address } from '../../names/address.ts';
import type { Queue } from './queue.ts';
import type { Queues } from './queues.ts';

export interface Temporary {
  /** The unguessable name, which others send to. */
  readonly address: Address;
  /** What its owner calls it, such as `/temp-queue/replies`. */
  readonly alias: string;
  /** Is called just before a message is sent to it, with its queue unless it is a topic. */
  readonly onReply: (queue: Queue | undefined) => void;
}

/** The private destinations that end with their connections. */
export class Temporaries {
  readonly byName = new Map<string, Temporary>();

  constructor(private readonly queues: Pick<Queues, 'find' | 'delete'>) {}

  create({ kind, full: alias }: Address, onReply: Temporary['onReply']): Temporary {
    const temporary = {
      address: new Address(kind, 'temporary', `/remote-temp-${kind}/`, randomUUID()),
      alias,
      onReply,
    };
    this.byName.set(temporary.address.full, temporary);
    return temporary;
  }

  /** The `destination` of a MESSAGE, or undefined for a temporary destination that has ended. */
  nameForReceivers(address: Address): string | undefined {
    return address.scope === 'temporary' ? this.byName.get(address.full)?.alias : address.generic.full;
  }

  end({ address }: Temporary): void {
    this.byName.delete(address.full);
    const queue = this.queues.find(address.full);
    if (queue) this.queues.delete(queue);
  }
}
