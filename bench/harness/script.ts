import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Figures } from './report.ts';

/** A script in a process of its own, which answers each message with figures. */
export class Script {
  private readonly child: ChildProcess;
  private readonly exited: Promise<never>;

  constructor(file: URL) {
    this.child = fork(file, { execArgv: ['--import', 'tsx'] });
    this.exited = once(this.child, 'exit').then(() => Promise.reject(new Error(`${file.pathname} ended early.`)));
    // Only a question that is left without an answer fails.
    this.exited.catch(() => {});
  }

  get pid(): number {
    return this.child.pid as number;
  }

  async ask(question: object | string): Promise<Figures> {
    const answer = Promise.race([once(this.child, 'message'), this.exited]);
    this.child.send(question, () => {});
    return (await answer)[0];
  }

  kill(): void {
    this.child.kill();
  }
}
