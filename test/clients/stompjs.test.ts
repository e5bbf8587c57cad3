import { Client, type IFrame, type IMessage, type StompConfig, Versions } from '@stomp/stompjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { DLQ, filled, impatientBroker, TEXT } from './support.ts';

describe.each(['1.0', '1.1', '1.2'])('@stomp/stompjs, speaking %s,', (version) => {
  async function connected(config: StompConfig = {}) {
    const { ws } = await impatientBroker();
    const stompVersions = new Versions([version]);
    const webSocketFactory = () => new WebSocket(ws, stompVersions.protocolVersions());
    const client = new Client({ webSocketFactory, stompVersions, reconnectDelay: 0, ...config });
    onTestFinished(() => client.deactivate());
    await new Promise((onConnect) => Object.assign(client, { onConnect }).activate());
    const collect = (destination: string) => {
      const messages: IMessage[] = [];
      client.subscribe(destination, (message) => messages.push(message));
      return messages;
    };
    return { client, collect };
  }

  test.each<StompConfig>([{}, { splitLargeFrames: true }, { forceBinaryWSFrames: true }])(
    'sends text and bytes, with %j',
    async (config) => {
      const { client, collect } = await connected(config);
      const messages = collect('/topic/news');
      const [body, binaryBody] = ['折扣'.repeat(20_000), Uint8Array.of(0, 255, 10, 0)];
      client.publish({ destination: '/topic/news', body, headers: { note: TEXT } });
      client.publish({ destination: '/topic/news', binaryBody });
      await filled(messages, 2);
      expect([messages[0].body, messages[0].headers.note, messages[1].binaryBody]).toEqual([body, TEXT, binaryBody]);
    },
  );

  test('commits one job and rolls another back until it is a dead letter', async () => {
    const { client, collect } = await connected();
    const [results, dead, seen] = [collect('/queue/results'), collect(DLQ), [] as string[]];
    const work = (job: IMessage) => {
      const tx = client.begin();
      seen.push(`${job.body} ${job.headers.JMSXDeliveryCount}`);
      job.ack({ transaction: tx.id });
      client.publish({ destination: '/queue/results', body: job.body, headers: { transaction: tx.id } });
      tx[job.body === 'poison' ? 'abort' : 'commit']();
    };
    client.subscribe('/queue/jobs', work, { ack: 'client-individual' });
    for (const body of ['fine', 'poison']) client.publish({ destination: '/queue/jobs', body });
    await filled(dead, 1);
    expect(seen).toEqual(['fine 1', 'poison 1', 'poison 2', 'poison 3']);
    expect(results.map(({ body }) => body)).toEqual(['fine']);
  });

  test('learns from the receipt for an unknown UNSUBSCRIBE that its COMMIT is done', async () => {
    const { client, collect } = await connected();
    const tx = client.begin();
    client.publish({ destination: '/queue/jobs', body: 'job', headers: { transaction: tx.id } });
    tx.commit();
    await new Promise((onCommitted) => {
      client.watchForReceipt('committed', onCommitted);
      client.unsubscribe('none', { receipt: 'committed' });
    });
    expect(await filled(collect('/queue/jobs'), 1)).toMatchObject([{ body: 'job' }]);
  });

  test('is shown an ERROR', async () => {
    const errors: IFrame[] = [];
    const { client } = await connected({ onStompError: (frame) => errors.push(frame) });
    client.publish({ destination: '/queue/*' });
    expect(await filled(errors, 1)).toMatchObject([{ headers: { code: 'bad-destination' } }]);
  });

  test.skipIf(version === '1.0')('hears heart-beats', async () => {
    const beats: unknown[] = [];
    // That they come in time is tested on the injected clock. Here a late one must not end the connection.
    const patient = { heartbeatIncoming: 100, heartbeatToleranceMultiplier: 600 };
    const { client } = await connected({ ...patient, onHeartbeatReceived: () => beats.push(1) });
    await filled(beats, 3);
    expect(client.connected).toBe(true);
  });
});
