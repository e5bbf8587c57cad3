import { createRoute, z } from '@hono/zod-openapi';
import { forwardedRequests } from '../../transports/forwarded-requests.ts';
import type { AdminContext } from '../context.ts';
import { countLoggedIn } from '../logged-in.ts';
import { type BrokerIdentity, refreshAll } from '../processes.ts';
import { type Api, count, epochMs, json, problems } from './router.ts';

export const Broker = z
  .object({
    id: z.string().describe('New each time that it starts.'),
    name: z.string().describe("Its machine's name and its process id."),
    role: z.enum(['leader', 'edge']),
    version: z.string(),
    startedAt: epochMs,
    address: z.string().nullable().describe('Where its link comes from. Null for the leader.'),
    tookRequest: z.boolean().describe('Whether it is the one that took this request.'),
    connections: count.describe("Those that have logged in, with its workers'."),
    residentBytes: count.describe("With its workers'."),
    configDiffers: z.array(z.string()).describe("The top-level keys of its config that differ from the leader's."),
    workers: z.array(z.object({ pid: count, connections: count, residentBytes: count })),
  })
  .openapi('Broker');
export type Broker = z.infer<typeof Broker>;

const listBrokers = createRoute({
  operationId: 'listBrokers',
  tags: ['Broker'],
  method: 'get',
  path: '/brokers',
  summary: 'List the brokers that serve, the leader first',
  description: 'A standby has no link to the leader, and so is not listed.',
  responses: { 200: json('All of them.', z.object({ items: z.array(Broker) })), ...problems },
});

export function addBrokersRoute(api: Api, context: Pick<AdminContext, 'broker' | 'engine'>): void {
  api.openapi(listBrokers, async (c) => {
    const { identity, edges } = context.broker;
    const answeringId = forwardedRequests.get(c.env.incoming)?.login?.brokerId ?? identity.id;
    const [connections] = await Promise.all([countLoggedIn(context.engine.connections), refreshAll(edges)]);
    const emptyOf = (broker: BrokerIdentity, address: string | null): Broker => ({
      ...broker,
      role: broker.id === identity.id ? 'leader' : 'edge',
      address,
      tookRequest: broker.id === answeringId,
      connections: 0,
      residentBytes: 0,
      configDiffers: [],
      workers: [],
    });
    const leader = { ...emptyOf(identity, null), connections, residentBytes: process.memoryUsage.rss() };
    const byId = new Map([[identity.id, leader]]);
    for (const { broker, address, workerPid, status } of edges) {
      const { configDiffers, ...load } = status;
      const item = byId.get(broker.id) ?? emptyOf(broker, address ?? null);
      byId.set(broker.id, item);
      item.connections += load.connections;
      item.residentBytes += load.residentBytes;
      if (workerPid === undefined) item.configDiffers = configDiffers;
      else item.workers.push({ pid: workerPid, ...load });
    }
    return c.json({ items: [...byId.values()] }, 200);
  });
}
