import type { Core } from '../core/core.ts';
import type { Engine } from '../sessions/engine.ts';
import type { AdminContext } from './context.ts';
import { Jobs } from './jobs.ts';
import type { Rates } from './rates.ts';
import { HttpError } from './refusal.ts';
import { Streams } from './streams.ts';

/** What the handlers work with. It outlasts any one core. */
export class Desk {
  readonly jobs: Jobs;
  readonly streams: Streams;

  constructor(
    readonly broker: AdminContext,
    readonly rates: Rates,
  ) {
    this.jobs = new Jobs(broker);
    this.streams = new Streams(broker.log);
  }

  get core(): Core {
    return this.engine.core;
  }

  get engine(): Engine {
    const { engine } = this.broker;
    if (engine) return engine;
    throw this.notServing();
  }

  /** Call this after a wait and before a change: the core may have begun to close meanwhile. */
  checkServing(core: Core): void {
    if (this.broker.engine?.core !== core) throw this.notServing();
  }

  private notServing(): HttpError {
    const { state } = this.broker;
    const cure = state === 'standby' ? 'Ask the one whose /readyz answers 200' : 'Try again shortly';
    return new HttpError('not-serving', `This broker is not serving: its state is ${state}. ${cure}.`);
  }
}
