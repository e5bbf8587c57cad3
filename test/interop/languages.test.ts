import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { embed, portOf } from '../broker/support.ts';

// Debian's interpreters, which are the ones that see its packages. Each program takes a port and a scenario's name,
// and prints the body of every message that it receives.
const CLIENTS = [
  { name: 'php-stomp', interpreter: 'php', program: 'client.php', retryDelay: 0 },
  // The gem retries at once by itself, so its ACK must reach a message that is still waiting for the broker's retry.
  { name: 'ruby-stomp', interpreter: 'ruby', program: 'client.rb', retryDelay: 3_600_000 },
  { name: 'python3-stomp', interpreter: 'python3', program: 'client.py', retryDelay: 0 },
  { name: 'libnet-stomp-perl', interpreter: 'perl', program: 'client.pl', retryDelay: 0 },
];

const numbered = (count: number) => Array.from({ length: count }, (_, at) => `折扣 ${at + 1}`);

describe.each(CLIENTS)('$name', ({ interpreter, program, retryDelay }) => {
  async function play(scenario: string) {
    const { urls } = await embed({
      destinations: [{ match: '/queue/in', redelivery: { initialRedeliveryDelay: retryDelay } }],
    });
    const file = fileURLToPath(new URL(`programs/${program}`, import.meta.url));
    const { stdout, stderr } = await promisify(execFile)(
      `/usr/bin/${interpreter}`,
      [file, String(portOf(urls.tcp)), scenario],
      { timeout: 50_000, env: { ...process.env, LC_ALL: 'C.UTF-8' } },
    );
    expect(stderr).toBe('');
    const api = async (path) => (await (await fetch(`${urls.http}/api/${path}`)).json()).items;
    const depths = (await api('destinations')).map(({ name, ready, inFlight, delayed }) => [
      name,
      ready + inFlight + delayed,
    ]);
    return {
      received: stdout.trimEnd().split('\n'),
      depths: Object.fromEntries(depths.filter(([, depth]) => depth !== 0)),
      sentOn: (await api('messages?destination=/queue/out')).map(({ body }) => body),
    };
  }

  test('reads and acknowledges a backlog', async () => {
    expect(await play('backlog')).toEqual({ received: numbered(200), depths: {}, sentOn: [] });
  });

  test('rolls back a transaction, and commits the retry', async () => {
    expect(await play('transaction')).toEqual({
      received: ['折扣 1', '折扣 1'],
      depths: { '/queue/out': 1 },
      sentOn: ['commit'],
    });
  });

  test('finds what its durable subscription kept while it was away', async () => {
    expect(await play('durable')).toEqual({ received: numbered(3), depths: {}, sentOn: [] });
  });
});
