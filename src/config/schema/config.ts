import { z } from 'zod';
import type { Config } from '../config.ts';
import { ADDRESS, HOST, HTTP_PORT, LOG_LEVELS, MAX_PORT, MAX_WORKERS, PORT } from '../overrides.ts';
import { allowedOrigins, auth } from './auth.ts';
import { destinations, discardDeadLetters } from './destinations.ts';
import { flag, oneOf, section, spelled, text, whole } from './values.ts';

export const LARGEST_FRAME_BYTES = 1024 ** 3;
/** Node runs a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const host = text.refine((name) => HOST.read(name), `must be ${HOST.expected}.`);

const badPort = `must be ${PORT.expected}.`;

const badHttpPort = `must be ${HTTP_PORT.expected}.`;

const listener = section({
  port: spelled(z.union([z.int(badPort).min(0).max(MAX_PORT), z.literal(false)], badPort)).describe(
    '0 picks a free port, and false leaves this listener out.',
  ),
  tls: section({
    cert: text.describe('The path of the certificate chain, in PEM.'),
    key: text.describe('The path of the private key, in PEM.'),
  }).describe('Serves this port over TLS.'),
}).partial();

const http = listener
  .extend({
    port: spelled(
      z.union([z.int(badHttpPort).min(0).max(MAX_PORT), z.literal(false), z.literal('shared')], badHttpPort),
    ).describe('0 picks a free port, false leaves this listener out, and shared uses the WebSocket port.'),
    host: host.describe('Where the HTTP listener binds. Any but loopback needs auth.'),
  })
  .partial();

const cluster = section({
  host: host.describe("Where the leader's link port binds. By default, the address that it reaches the database from."),
  port: spelled(z.int(`must be a port from 0 to ${MAX_PORT}.`).min(0).max(MAX_PORT)).describe(
    'The link port. By default, any free one.',
  ),
  advertise: text
    .refine((address) => ADDRESS.read(address), `must be ${ADDRESS.expected}.`)
    .describe('The host, or host:port, that other brokers dial. By default, where the link port is bound.'),
}).partial();

const store = section({
  postgres: text
    .regex(/^postgres(ql)?:\/\//, 'must be a URL such as postgres://user:password@host/database.')
    .describe("The database's postgres:// URL."),
  leaseMs: whole('milliseconds', 100, LONGEST_TIMER_MS)
    .optional()
    .describe('How long a silent leader keeps its place.'),
  name: text.optional().describe('Brokers with different names share a database and nothing else.'),
});

const limits = section({
  maxFrameBytes: whole('bytes', 1, LARGEST_FRAME_BYTES).describe('The largest frame.'),
  maxHeaderBytes: whole('bytes', 1, LARGEST_FRAME_BYTES).describe("A frame's headers together."),
  connectTimeout: whole('milliseconds', 1, LONGEST_TIMER_MS).describe('The time to finish CONNECT, in ms.'),
  maxConnections: whole('connections', 1).describe(
    'Open client connections. At the limit, the oldest that has not logged in makes way.',
  ),
  maxDestinations: whole('destinations', 1).describe('Queues, topics and durable subscriptions.'),
  maxSubscriptions: whole('subscriptions', 1).describe('Subscriptions of one connection.'),
  maxTransactions: whole('transactions', 1).describe('Open transactions of one connection.'),
  maxTransactionBytes: whole('bytes', 1).describe(
    "What one connection's open transactions hold, and what one commit writes with its copies.",
  ),
  maxSelectorBytes: whole('bytes', 1).describe('The longest selector.'),
  maxPendingBytes: whole('bytes', 1).describe(
    'Output waiting for one connection. A topic subscriber further behind is closed.',
  ),
  memoryBytes: whole('bytes', 1).describe(
    'Buffered messages, transactions, partial frames, history, queues, subscriptions and selectors.',
  ),
  minFreeDiskBytes: whole('bytes', 0).describe(
    'With less free disk, sends that may reach the disk are refused, persistent or not.',
  ),
}).partial();

export const configSchema: z.ZodType<Config> = section({
  data: text.describe('The folder that holds the messages.'),
  host: host.describe('Where the WebSocket and TCP listeners bind. Any but loopback needs auth.'),
  ws: listener.describe('STOMP over WebSocket.'),
  tcp: listener
    .extend({
      autoSubscribeReplies: flag
        .optional()
        .describe('Delivers to a /temp-queue/ that was never subscribed to, as WebSockets do.'),
    })
    .describe('STOMP over TCP.'),
  http: http.describe('The console, API and metrics.'),
  logLevel: oneOf(LOG_LEVELS).describe('The least important lines to log.'),
  store: store.describe('Keeps messages in PostgreSQL instead of the data folder, so that several brokers can serve.'),
  workers: whole('processes', 0, MAX_WORKERS).describe('How many more processes on this machine take the clients.'),
  cluster: cluster.describe('With store: where the leader takes links from other brokers, for firewalls and NAT.'),
  drainMs: whole('milliseconds', 0, LONGEST_TIMER_MS).describe(
    'Over how long a broker that stops closes its connections. With store, the default is 5000.',
  ),
  destinations: destinations.describe(
    'Policies. Every matching entry applies; the more specific wins, field by field.',
  ),
  discardDeadLetters: discardDeadLetters.describe('Which dead letters to drop instead of keeping.'),
  auth: auth.describe('Logins and rights. Without it any login has every right, and only this machine can connect.'),
  allowedOrigins: allowedOrigins.describe('The web pages that may open a WebSocket, such as https://shop.example.'),
  limits: limits.describe('Passing one of these gets an ERROR that names it.'),
}).partial();
