import { Agent, request } from 'node:http';
import { connect } from '../../src/client/index.ts';
import { probed } from '../harness/probe.ts';
import { noted } from '../harness/report.ts';
import type { Scenarios } from '../harness/stage.ts';
import { times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { Ledger } from '../load/ledger.ts';
import { QUEUE } from './workloads.ts';

const AT_ONCE = 100;
const BATCH = 100;
const BATCHES_AT_ONCE = 8;

function post(url: string, agent: Agent, body: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const posting = request(url, { method: 'POST', agent, headers: { 'content-type': 'text/plain' } }, (response) => {
      response.resume();
      if (String(response.statusCode).startsWith('2')) resolve();
      else reject(new Error(`The API answered ${response.statusCode}.`));
    });
    posting.on('error', reject).end(body);
  });
}

export const INTERFACES: Scenarios = {
  http: {
    about: `50,000 messages of 1 KiB published over HTTP, ${AT_ONCE} at a time`,
    async run(stage) {
      const { broker } = stage;
      const clients = await stage.start();
      const flow = new Flow(clients, QUEUE);
      const url = `${broker.urls.http}/api/messages?destination=${flow.destinations[0]}`;
      const agent = new Agent({ keepAlive: true });
      const publish = (): Promise<void> => post(url, agent, flow.ledger.nextBody());
      const figures = await probed(clients.target, () =>
        clients.rateOf('msg', async () => (await times(stage.scaled(50_000), publish, AT_ONCE)).length),
      );
      await flow.drain();
      return figures;
    },
  },
  'http-batch': {
    about: `200,000 messages of 1 KiB published over HTTP, in batches of ${BATCH}, ${BATCHES_AT_ONCE} at a time`,
    async run(stage) {
      const clients = await stage.start();
      const flow = new Flow(clients, QUEUE);
      const url = `${stage.broker.urls.http}/api/messages/batch`;
      const agent = new Agent({ keepAlive: true });
      const message = (): object => ({ destination: flow.destinations[0], body: flow.ledger.nextBody() });
      const publish = (): Promise<void> =>
        post(url, agent, JSON.stringify({ messages: Array.from({ length: BATCH }, message) }));
      const figures = await probed(clients.target, () =>
        clients.rateOf(
          'msg',
          async () => BATCH * (await times(stage.scaled(200_000 / BATCH), publish, BATCHES_AT_ONCE)).length,
        ),
      );
      await flow.drain();
      return figures;
    },
  },
  helper: {
    about: `100,000 messages of 1 KiB through hoofbeat/client's send and then its work, ${AT_ONCE} at a time`,
    async run(stage) {
      const { broker } = stage;
      const count = stage.scaled(100_000);
      const clients = await stage.start();
      const client = await connect(broker.urls.ws);
      const ledger = new Ledger(QUEUE.size);
      const send = async (): Promise<number> =>
        (await times(count, () => client.send('/queue/jobs', ledger.nextBody()), AT_ONCE)).length;
      const work = async (): Promise<number> => {
        const worker = await client.work('/queue/jobs', (job) => ledger.receive(job.body), { concurrency: AT_ONCE });
        await clients.until(() => ledger.outstanding);
        await worker.stop();
        ledger.check();
        return count;
      };
      return probed(clients.target, async () => ({
        ...noted('send', await clients.rateOf('msg', send)),
        ...noted('work', await clients.rateOf('msg', work)),
      })).finally(() => client.close());
    },
  },
};
