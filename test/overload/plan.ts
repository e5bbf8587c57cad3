// What a seed does. It is all chosen before the broker starts, so a replay sends the same frames, though not at the same times.
import { Random } from '../simulation/random.ts';

export const KIB = 1024;
export const MIB = 1024 * KIB;

const ROUNDS = 3;
// These bound one action's work, so that a seed takes seconds.
const MOST_FRAMES = 40_000;
const MOST_BYTES = 160 * MIB;
const MOST_COPIES = 600_000;
const MOST_DELIVERED_BYTES = 500 * MIB;
// A visitor is slowed once it has sent five seconds' worth of its quota, so more than this would only take longer.
const MOST_VISITOR_FRAMES = 1200;
const MOST_VISITOR_BYTES = 6 * MIB;

export type Role = 'visitor' | 'anonymous' | 'service';
export type Kind = 'queue' | 'topic' | 'virtual-topic' | 'inbox-queue' | 'inbox-topic' | 'temp-queue' | 'temp-topic';

/** Destinations of one kind and policy, which several actions share so that their features meet. */
export interface Family {
  name: string;
  kind: Kind;
  width: number;
  history: number;
  maxMessages: number;
  processExpired: boolean;
}

interface Clients {
  role: Role;
  family: Family;
  connections: number;
  /** How many users share those connections. */
  users: number;
  transport: 'ws' | 'tcp';
  /** Whether they connect with `refusals:receipt`, and so go on after a refusal. */
  persists: boolean;
  /** Bytes in a header that has no meaning. */
  padding: number;
}

export interface Subscribe extends Clients {
  verb: 'subscribe';
  /** For each connection. */
  count: number;
  durable: boolean;
  wildcard: 'none' | 'all' | 'after names';
  selector: 'none' | 'short' | 'long';
  retroactive: boolean;
  ack: 'auto' | 'client-individual';
  reader: 'acks' | 'nacks' | 'holds' | 'stalls' | 'leaves';
}

export interface Send extends Clients {
  verb: 'send';
  /** For each connection. */
  count: number;
  size: number;
  /** Names in each composite destination. */
  parts: number;
  persistent: boolean;
  /** `prepare` commits every other one, and leaves the rest prepared. */
  transaction: 'none' | 'commit' | 'prepare' | 'abort' | 'open';
  perTransaction: number;
  schedule: 'none' | 'together' | 'repeated' | 'distant';
  expiry: 'none' | 'together' | 'distant';
  extra: 'none' | 'groups' | 'priorities' | 'keys' | 'schedule-keys' | 'reply-to';
}

/** Each connection sends most of one frame, and never the rest. */
export interface Unfinished extends Clients {
  verb: 'unfinished';
  size: number;
}

/** An admin's bulk action on a family's first queue, or on the dead letters. */
export interface Bulk {
  verb: 'purge' | 'move' | 'replay';
  family: Family;
}

export type ClientAction = Subscribe | Send | Unfinished;
export type Action = ClientAction | Bulk;

export interface Plan {
  /** Empty for the default limits. */
  limits: { memoryBytes?: number; minFreeDiskBytes?: number; maxDestinations?: number };
  /** What the disk has free above `minFreeDiskBytes`. */
  roomBytes: number;
  /** Whether another program fills the disk before the restart. */
  fillsDisk: boolean;
  families: Family[];
  /** The actions of a step run at once. */
  steps: Action[][];
}

/** Estimates of what earlier actions have left in a family. */
interface Load {
  /** The copies that a message makes and the selectors that it meets. */
  cost: number;
  readers: number;
  messages: number;
}

const isTopic = ({ kind }: Family) => kind.endsWith('topic');
const isTemporary = ({ kind }: Family) => kind.startsWith('temp');
const least = (...bounds: number[]) => Math.max(1, Math.floor(Math.min(...bounds)));

class Planner {
  private readonly loads = new Map<Family, Load>();
  private readonly roles: Role[];

  constructor(private readonly random: Random) {
    this.roles = random.pick<Role[]>([
      ['visitor', 'visitor', 'anonymous'],
      ['service'],
      ['visitor', 'anonymous', 'service', 'service'],
      ['visitor', 'service', 'service'],
    ]);
  }

  family(name: string): Family {
    const { random } = this;
    const kind = random.weighted<Kind>([
      [4, 'queue'],
      [5, 'topic'],
      [1, 'virtual-topic'],
      [2, 'inbox-queue'],
      [2, 'inbox-topic'],
      [1, 'temp-queue'],
      [0.5, 'temp-topic'],
    ]);
    const family = {
      name,
      kind,
      width: random.pick([1, 1, 10, 3000, 40_000]),
      history: kind === 'topic' ? random.pick([0, 100, 100_000]) : 0,
      maxMessages: random.chance(0.1) ? 1000 : 0,
      processExpired: random.chance(0.7),
    };
    this.loads.set(family, { cost: 1, readers: 0, messages: 0 });
    return family;
  }

  subscribe(family: Family): Subscribe {
    const { random } = this;
    const load = this.loads.get(family) as Load;
    const clients = this.clients(family, [1, 1, 8, 60, 300]);
    const hasWildcards = !isTemporary(family) && family.kind !== 'virtual-topic';
    const durable = hasWildcards && isTopic(family) && random.chance(0.6);
    const wildcard = hasWildcards ? random.pick(['none', 'none', 'all', 'after names'] as const) : 'none';
    const selector = random.pick(['none', 'none', 'short', 'long'] as const);
    const retroactive = isTopic(family) && !durable && random.chance(0.4);
    const reader = random.pick(['acks', 'nacks', 'holds', 'stalls', 'leaves', durable ? 'leaves' : 'stalls'] as const);

    const reach = wildcard === 'none' ? 1 / family.width : 1;
    const cost = reach * (selector === 'long' ? 10 : 1);
    const searched = retroactive || selector !== 'none' ? load.messages : 0;
    const frameBytes = 100 + clients.padding + (selector === 'long' ? 15 * KIB : 0);
    const count = least(
      random.pick([1, 10, 600, 4000, 12_000]),
      framesEach(clients, frameBytes),
      MOST_COPIES / (clients.connections * cost * Math.max(searched, 10)),
    );
    const total = count * clients.connections;
    if (isTopic(family) || selector !== 'none') load.cost += total * cost;
    if (isTopic(family) && reader !== 'leaves') load.readers += total * reach;
    const ack = reader === 'nacks' || reader === 'holds' || random.chance(0.5) ? 'client-individual' : 'auto';
    return { verb: 'subscribe', ...clients, count, durable, wildcard, selector, retroactive, ack, reader };
  }

  send(family: Family): Send {
    const { random } = this;
    const load = this.loads.get(family) as Load;
    const clients = this.clients(family, [1, 1, 4, 30]);
    const size = random.pick([0, 10, 200, 4000, 4000, 60_000, 900_000, clients.connections < 30 ? 12 * MIB : 4000]);
    const parts = isTemporary(family) || random.chance(0.85) ? 1 : least(family.width, 50);
    const maySchedule = !isTemporary(family) && random.chance(clients.role === 'service' ? 0.4 : 0.05);
    const schedule = maySchedule ? random.pick(['together', 'together', 'repeated', 'distant'] as const) : 'none';

    const publications = clients.connections * parts * (schedule === 'repeated' ? 4 : 1);
    const count = least(
      random.pick([100, 1000, MOST_FRAMES, MOST_FRAMES]),
      framesEach(clients, 100 + size + clients.padding),
      MOST_COPIES / (publications * load.cost),
      (4 * MOST_FRAMES) / publications,
      MOST_DELIVERED_BYTES / (publications * load.readers * (size + clients.padding + 200)),
    );
    load.messages += count * publications;
    return {
      verb: 'send',
      ...clients,
      count,
      size,
      parts,
      persistent: random.chance(0.7),
      transaction: random.pick(['none', 'none', 'none', 'commit', 'commit', 'prepare', 'abort', 'open'] as const),
      perTransaction: random.pick([10, 1000, MOST_FRAMES]),
      schedule,
      expiry: random.pick(['none', 'none', 'together', 'distant'] as const),
      extra: random.pick(['none', 'schedule-keys', 'groups', 'priorities', 'keys', 'reply-to'] as const),
    };
  }

  unfinished(family: Family): Unfinished {
    const clients = this.clients(family, [8, 60, 300]);
    const size = least(clients.role === 'service' ? 15 * MIB : 900 * KIB, (3 * MOST_BYTES) / clients.connections);
    return { verb: 'unfinished', ...clients, size };
  }

  private clients(family: Family, crowds: number[]): Clients {
    const { random } = this;
    const picked = random.pick(this.roles);
    // An anonymous client has no inbox.
    const role = picked === 'anonymous' && family.kind.startsWith('inbox') ? 'visitor' : picked;
    const connections = random.pick(crowds);
    return {
      role,
      family,
      connections,
      users: role !== 'anonymous' && random.chance(0.3) ? 1 : connections,
      transport: random.pick(['ws', 'tcp'] as const),
      persists: random.chance(0.3),
      padding: random.chance(0.15) ? 40 * KIB : 0,
    };
  }
}

/** How many frames of this size each connection may send. */
function framesEach({ role, connections, users }: Clients, frameBytes: number): number {
  const inAll = Math.min(MOST_FRAMES, MOST_BYTES / frameBytes);
  const forUser = role === 'service' ? Infinity : Math.min(MOST_VISITOR_FRAMES, MOST_VISITOR_BYTES / frameBytes);
  return Math.min(inAll, forUser * users) / connections;
}

export function planOf(seed: number): Plan {
  const random = new Random(seed);
  const planner = new Planner(random);
  const small = {
    memoryBytes: random.pick([32, 64]) * MIB,
    minFreeDiskBytes: random.pick([32, 64]) * MIB,
    maxDestinations: random.pick([20_000, 1_000_000]),
  };
  const families = Array.from({ length: random.between(1, 3) }, (_, index) => planner.family(`f${index}`));
  const some = (make: (family: Family) => Action) =>
    Array.from({ length: random.between(1, 2) }, () => make(random.pick(families)));
  const steps: Action[][] = [];
  for (let round = 0; round < ROUNDS; round++) {
    steps.push(some((family) => planner.subscribe(family)));
    const sends = some((family) => planner.send(family));
    if (random.chance(0.15)) sends.push(planner.unfinished(random.pick(families)));
    if (round > 0 && random.chance(0.4)) {
      sends.push({ verb: random.pick(['purge', 'move', 'replay'] as const), family: random.pick(families) });
    }
    steps.push(sends);
  }
  return {
    limits: seed % 3 === 0 ? {} : small,
    roomBytes: random.pick([24, 100, 400]) * MIB,
    fillsDisk: random.chance(0.3),
    families,
    steps,
  };
}
