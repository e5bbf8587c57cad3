import { execFileSync } from 'node:child_process';

export const ADDRESSES = { database: '10.0.0.1', proxy: '10.0.0.2', a: '10.0.0.11', b: '10.0.0.12', c: '10.0.0.13' };
export const MACHINES = ['a', 'b', 'c'] as const;

export type Host = keyof typeof ADDRESSES;
export type Machine = (typeof MACHINES)[number];
type Namespace = Machine | 'hub';

const NOBODYS_MAC = '02:00:00:00:00:ff';

const ip = (words: string): string => execFileSync('ip', words.split(' '), { encoding: 'utf8' });

/**
 * A network namespace for each broker, and a hub with their bridge, the database, the proxy and the clients.
 * None of them has a link to the machine's own network.
 */
export class Network {
  private readonly created: string[] = [];

  constructor(private readonly prefix: string) {}

  create(): void {
    for (const namespace of ['hub', ...MACHINES] as const) {
      ip(`netns add ${this.nameOf(namespace)}`);
      this.created.push(this.nameOf(namespace));
      this.ipIn(namespace, 'link set lo up');
    }
    this.ipIn('hub', 'link add name eth0 address 02:00:00:00:00:01 up type bridge');
    // The first address is the one that the hub's connections come from.
    for (const host of ['proxy', 'database'] as const) this.ipIn('hub', `address add ${ADDRESSES[host]}/24 dev eth0`);
    for (const machine of MACHINES) {
      this.ipIn('hub', `link add name to-${machine} type veth peer name eth0 netns ${this.nameOf(machine)}`);
      this.ipIn('hub', `link set to-${machine} master eth0 up`);
      this.ipIn(machine, `address add ${ADDRESSES[machine]}/24 dev eth0`);
      this.ipIn(machine, 'link set eth0 up');
    }
  }

  /** Also kills whatever still runs there, which would keep a namespace alive. */
  destroy(): void {
    for (const name of this.created.splice(0)) {
      for (const pid of ip(`netns pids ${name}`).match(/\d+/g) ?? []) {
        try {
          process.kill(Number(pid), 'SIGKILL');
        } catch {
          // It has ended since it was listed.
        }
      }
      ip(`netns delete ${name}`);
    }
  }

  /** The words that run a command in a namespace. */
  launcher(namespace: Namespace): string[] {
    return ['ip', 'netns', 'exec', this.nameOf(namespace)];
  }

  /**
   * Loses every packet from `machine` to `hosts`, and from other machines among them back, until the result is called.
   * The packets go to a MAC address that nobody has, so neither end gets an error. What the hub sends still arrives.
   */
  partition(machine: Machine, hosts: Host[]): () => void {
    const ways: [from: Machine, to: Host][] = hosts.map((host) => [machine, host]);
    for (const other of MACHINES) if (hosts.includes(other)) ways.push([other, machine]);
    for (const [from, to] of ways) {
      this.ipIn(from, `neighbour replace ${ADDRESSES[to]} dev eth0 lladdr ${NOBODYS_MAC} nud permanent`);
    }
    return () => {
      for (const [from, to] of ways) this.ipIn(from, `neighbour delete ${ADDRESSES[to]} dev eth0`);
    };
  }

  /** Loses every packet to and from `machine`, until the result is called. */
  isolate(machine: Machine): () => void {
    this.ipIn('hub', `link set to-${machine} nomaster`);
    return () => this.ipIn('hub', `link set to-${machine} master eth0`);
  }

  private nameOf(namespace: Namespace): string {
    return `${this.prefix}-${namespace}`;
  }

  private ipIn(namespace: Namespace, words: string): void {
    ip(`-netns ${this.nameOf(namespace)} ${words}`);
  }
}
