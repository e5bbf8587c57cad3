import type { Random } from '../../simulation/random.ts';
import { LEASE_MS, type Member } from './deployment.ts';
import { MACHINES, type Machine, type Network } from './network.ts';

/** Starts a fault, and gives what ends it. */
type Cause = (victim: Member, network: Network) => () => unknown;

const othersThan = (machine: Machine) => MACHINES.filter((other) => other !== machine);

const kill: Cause = ({ broker }) => {
  broker.signal('SIGKILL');
  return () => broker.restart();
};

const freeze: Cause = ({ broker }) => {
  broker.signal('SIGSTOP');
  return () => broker.signal('SIGCONT');
};

const PARTITIONS: Record<string, Cause> = {
  'all but its clients': ({ machine }, network) => network.partition(machine, ['database', ...othersThan(machine)]),
  everything: ({ machine }, network) => network.isolate(machine),
  'the other brokers': ({ machine }, network) => network.partition(machine, othersThan(machine)),
  'the database': ({ machine }, network) => network.partition(machine, ['database']),
};

export interface Fault {
  name: string;
  role: 'leader' | 'edge';
  cause: Cause;
  lastsMs: number;
}

/** Rounds of six: a kill, a freeze and a partition, of the leader and of an edge. The partitions take turns. */
export function planFaults(count: number, random: Random): Fault[] {
  const faults: Fault[] = [];
  const partitions = Object.entries(PARTITIONS);
  for (let round = 0; faults.length < count; round++) {
    const [from, partition] = partitions[round % partitions.length];
    const causes = Object.entries({ kill, freeze, [`partition from ${from}`]: partition });
    const left = (['leader', 'edge'] as const).flatMap((role) =>
      causes.map(([name, cause]) => ({ name, role, cause })),
    );
    while (left.length > 0) {
      const [fault] = left.splice(random.between(0, left.length - 1), 1);
      // Most outlast the lease and the link's patience. The others end before, or just as, those run out.
      const [least, most] = random.chance(0.75) ? [1.5, 2.2] : [0.3, 1.2];
      faults.push({ ...fault, lastsMs: random.between(least * LEASE_MS, most * LEASE_MS) });
    }
  }
  return faults.slice(0, count);
}
