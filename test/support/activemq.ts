import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from './process.ts';

const HOME = '/usr/share/activemq';
const JAR = join(HOME, 'bin/activemq.jar');
/** Debian's ActiveMQ Classic, with KahaDB and the scheduler, on a port and a folder that it keeps across restarts. */
export class ActiveMq {
  private readonly dir = mkdtempSync(join(tmpdir(), 'hoofbeat-activemq-'));
  private child: ChildProcess | undefined;
  private exited: Promise<unknown> = Promise.resolve();

  constructor(
    readonly url: string,
    private readonly javaOptions: string[],
  ) {
    process.on('exit', this.discard);
    writeFileSync(join(this.dir, 'activemq.xml'), configOf(this.dir, new URL(url).host));
  }

  get pid(): number {
    return this.child?.pid as number;
  }

  /** Resolves once its STOMP port is open. */
  async start(): Promise<void> {
    const folders = ['base', 'conf', 'data'].map((name) => `-Dactivemq.${name}=${this.dir}`);
    const config = `xbean:file:${join(this.dir, 'activemq.xml')}`;
    const args = [
      ...this.javaOptions,

      `-Dactivemq.home=${HOME}`,
      ...folders,
      '-jar',
      JAR,
      'start',
      config,
    ];
    const child = spawn('java', args, { cwd: this.dir });
    this.child = child;
    this.exited = once(child, 'close');
    let output = '';
    let hasEnded = false;
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (text) => (output = (output + text).slice(-4000)));
    void this.exited.finally(() => (hasEnded = true));
    while (!(await isOpen(this.url))) {
      if (hasEnded) throw new Error(`ActiveMQ did not start: ${output}`);
      await sleep(50);
    }
  }

  /** From the next start on. Apache's own download has these libraries, which browsing the scheduler needs. */
  addXStream(): void {
    mkdirSync(join(this.dir, 'lib'));
    for (const jar of ['xstream.jar', 'jettison.jar'])
      symlinkSync(join('/usr/share/java', jar), join(this.dir, 'lib', jar));
  }

  async kill(): Promise<void> {
    this.child?.kill('SIGKILL');
    await this.exited;
  }

  /** Kills it and deletes its folder. */
  async stop(): Promise<void> {
    await this.kill();
    process.off('exit', this.discard);
    this.discard();
  }

  private readonly discard = (): void => {
    this.child?.kill('SIGKILL');
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
  };
}

/** The caller must `stop()` it. The default options make it start soonest, and not run fastest. */
export async function startActiveMq(
  javaOptions = ['-Xmx512m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'],
): Promise<ActiveMq> {
  if (!existsSync(JAR)) throw new Error(`There is no ${JAR}. Run: apt-get install activemq`);
  const broker = new ActiveMq(`tcp://127.0.0.1:${await freePort()}`, javaOptions);
  await broker.start();
  return broker;
}

async function isOpen(url: string): Promise<boolean> {
  const { hostname, port } = new URL(url);
  const socket = connect(Number(port), hostname);
  const [{ status }] = await Promise.allSettled([once(socket, 'connect')]);
  socket.destroy();
  return status === 'fulfilled';
}

function configOf(dir: string, address: string): string {
  const [spring, core] = ['http://www.springframework.org/schema/beans', 'http://activemq.apache.org/schema/core'];
  return `<beans xmlns="${spring}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="${spring} ${spring}/spring-beans-2.0.xsd ${core} ${core}/activemq-core.xsd">
  <broker xmlns="${core}" dataDirectory="${dir}" schedulerSupport="true" useJmx="false">
    <transportConnectors><transportConnector uri="stomp://${address}"/></transportConnectors>
  </broker>
</beans>`;
}
