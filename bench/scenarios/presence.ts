import { type Figures, noted } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';
import { times } from '../harness/target.ts';
import { tokenLogin, withAuth } from './parts.ts';

const ROOM = 'news.room';

/** Pages connect and subscribe, and the first `watchers` of them also watch. It ends when those have seen everyone come. */
async function join(stage: Stage, pages: number, watchers: number): Promise<Figures> {
  await stage.clear();
  const { config, connectHeaders } = withAuth(0);
  const destinations = [{ match: `/topic/${ROOM}`, presence: watchers > 0 ? ('names' as const) : ('off' as const) }];
  const clients = await stage.start({ config: { ...config, destinations }, connectHeaders });
  const logins = await times(pages, (page) => tokenLogin(`user${page}`));
  const { cpuMs: cpuMsBefore } = stage.broker.usage();
  const startedAt = performance.now();
  let unaware = watchers;
  await times(pages, async (page) => {
    const connection = await clients.connect({ login: undefined, ...logins[page] });
    connection.onMessage = ({ body }) => {
      if (JSON.parse(body.toString()).count === pages) unaware--;
    };
    await connection.subscribe(`/topic/${ROOM}`);
    if (page < watchers) await connection.subscribe(`/presence/${ROOM}`);
  });
  await clients.until(() => unaware);
  const { cpuMs, rssMb } = stage.broker.usage();
  return { 's in all': (performance.now() - startedAt) / 1000, 'ms CPU': cpuMs - cpuMsBefore, 'MB RSS': rssMb };
}

export const PRESENCE: Scenarios = {
  presence: {
    about: '10,000 pages join a plain topic, then one with presence that one of them watches, then one that all watch',
    async run(stage) {
      const pages = stage.scaled(10_000);
      const plain = await join(stage, pages, 0);
      const against = (figures: Figures): Figures => ({
        '× CPU': (figures['ms CPU'] as number) / (plain['ms CPU'] as number),
        ...figures,
      });
      return {
        ...noted('plain', plain),
        ...noted('one watches', against(await join(stage, pages, 1))),
        ...noted('all watch', against(await join(stage, pages, pages))),
      };
    },
  },
};
