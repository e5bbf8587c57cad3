import type { QueueEntry } from '../../core/core.ts';
import { StompError } from '../../runtime/errors.ts';
import * as routes from '../api/jobs.ts';
import { chooser, stepsThrough } from '../choice.ts';
import type { Desk } from '../desk.ts';
import type { Run } from '../jobs.ts';
import { queueAddress, queueNamed } from '../naming.ts';
import { PagePicker } from '../paging.ts';
import type { Api } from './router.ts';

const REASONS = {
  'in-flight': 'A consumer holds them. Pause the queue and close its connection to get them back.',
  'no-origin': 'They are not dead letters, so there is nowhere to send them back to. Move them instead.',
  'origin-gone': 'The durable subscription or temporary queue that they came from is gone. Move or delete them.',
};

/** Deals with one waiting entry, or says why it stays. */
type Act = (entry: QueueEntry) => keyof typeof REASONS | undefined;

export function handleBulkActions(api: Api, desk: Desk): void {
  api.openapi(routes.replay, async (c) => {
    const { deadLetters } = desk.core;
    const job = await start(desk, 'replay', c.req.valid('query'), (entry) => {
      const outcome = deadLetters.replay(entry);
      return outcome === 'replayed' ? undefined : outcome;
    });
    return c.json(job, statusOf(job));
  });

  api.openapi(routes.move, async (c) => {
    const { core } = desk;
    const choice = c.req.valid('query');
    const to = queueAddress(choice.to);
    if (to.full === queueNamed(core, choice.destination)?.name) {
      throw new StompError('bad-destination', 'The messages are in that queue already. Move them to another.');
    }
    core.capacity.checkRoomFor(to.full);
    const job = await start(desk, 'move', choice, (entry) => void core.deadLetters.move(entry, to));
    return c.json(job, statusOf(job));
  });

  api.openapi(routes.purge, async (c) => {
    const { redelivery } = desk.core;
    const job = await start(desk, 'purge', c.req.valid('query'), (entry) => void redelivery.drop(entry, 'deleted'));
    return c.json(job, statusOf(job));
  });

  api.openapi(routes.listJobs, (c) => {
    const picker = new PagePicker<Run>({ rank: ({ number }) => -number, name: () => '' }, c.req.valid('query'));
    for (const run of desk.jobs.runs.values()) picker.offer(run);
    const { items, next } = picker.page();
    return c.json({ items: items.map(({ job }) => job), next }, 200);
  });

  api.openapi(routes.getJob, (c) => c.json(desk.jobs.named(c.req.valid('param').id).job, 200));

  api.openapi(routes.cancelJob, async (c) => {
    const run = desk.jobs.named(c.req.valid('param').id);
    run.isCancelled = true;
    await run.ended;
    return c.json(run.job, 200);
  });
}

const statusOf = ({ state }: routes.Job): 200 | 202 => (state === 'running' ? 202 : 200);

/** Each step is one atomic write, and the next waits for it, which leaves the disk and the event loop to clients. */
async function start(desk: Desk, action: routes.Job['action'], choice: routes.Choice, act: Act): Promise<routes.Job> {
  const { core } = desk;
  const { destination, position, wait } = choice;
  const isChosen = chooser(core, choice);
  const queue = queueNamed(core, destination);
  const total = position === undefined ? (queue?.counts.messages ?? 0) : [position].flat().length;
  const isMove = action !== 'purge';
  const room = (): Promise<void> => (isMove ? core.journal.roomToMove() : core.journal.room());

  const run = desk.jobs.start({ action, destination: queue?.name ?? destination, total }, async (run) => {
    const { job } = run;
    if (!queue) return;
    const steps = stepsThrough(core, queue, position);
    try {
      for (let { value: step } = await steps.next(); step; ) {
        desk.checkServing(core);
        if (run.isCancelled || queue.definition.isDeleted) return;
        if (isMove && core.journal.disk.isTooFullToMove) {
          throw new StompError('disk-full', 'The disk is too full to move messages. Free some, or purge a queue.');
        }
        let affected = 0;
        const entries = step();
        // The next step is read while this one is done and written.
        const reading = steps.next();
        core.journal.background(reading);
        for (const entry of entries) {
          job.examined++;
          if (!isChosen(entry.message)) continue;
          const reason = entry.isWaiting ? act(entry) : 'in-flight';
          if (reason) skip(job, reason);
          else affected++;
        }
        const written = affected > 0 && room().then(() => (job.affected += affected));
        [{ value: step }] = await Promise.all([reading, written]);
      }
    } finally {
      core.journal.background(steps.return(undefined));
    }
  });
  if (wait === 'false') return run.job;
  await run.ended;
  if (run.failure) throw run.failure;
  return run.job;
}

function skip({ skipped }: routes.Job, reason: keyof typeof REASONS): void {
  const counts = skipped.find((one) => one.reason === reason);
  if (counts) counts.count++;
  else skipped.push({ reason, message: REASONS[reason], count: 1 });
}
