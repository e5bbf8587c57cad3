import { readFileSync } from 'node:fs';
import { Bridge, type Summary } from '../bridge/bridge.ts';
import { addressOf, type Endpoint, parseEndpoint, type Side } from '../bridge/endpoint.ts';
import { parseAddress } from '../names/address.ts';
import { systemClock } from '../runtime/clock.ts';
import { OperatorError, quote, StompError, whyUnreadable } from '../runtime/errors.ts';
import { Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { counted, formatBytes, formatCount, formatDuration, print, printJson, remark } from './terminal.ts';

interface BridgeFlags extends Partial<Record<`${Side}${'User' | 'Password' | 'Ca' | 'Vhost'}`, string>> {
  untilEmpty?: boolean;
  scheduled?: boolean;
  name?: string;
  header?: [name: string, value: string][];
  allowEmpty?: boolean;
  connectTimeout: number;
  json?: boolean;
}

const CLEAR_LINE = '\r\x1b[K';

export async function bridge(fromUrl: string, toUrl: string, names: string[], flags: BridgeFlags): Promise<void> {
  const [from, to] = [endpointOf('from', fromUrl, flags), endpointOf('to', toUrl, flags)];
  if (addressOf(from) === addressOf(to) && from.vhost === to.vhost && from.url.pathname === to.url.pathname) {
    throw new Failure('usage', 'FROM and TO are the same broker. To move messages within one, use hoofbeat move.');
  }
  if (flags.scheduled && flags.header?.some(([name]) => name === 'selector')) {
    throw new Failure(
      'usage',
      '--scheduled moves all the schedules of a destination, so it cannot go with a selector.',
    );
  }
  const destinations = destinationsOf(names);
  const startedAt = systemClock.uptime();
  const summary = await withProgress('Moving', 'count', (progress) => {
    const running = new Bridge({
      from,
      to,
      destinations,
      name: flags.name,
      headers: flags.header ?? [],
      untilEmpty: flags.untilEmpty ?? false,
      scheduled: flags.scheduled ?? false,
      allowEmpty: flags.allowEmpty ?? false,
      connectTimeoutMs: flags.connectTimeout,
      clock: systemClock,
      // STOMP cannot ask how many messages wait, so the total is what has come so far.
      onProgress: (moved, held) => progress.update(moved, moved + held),
      onRemark(line) {
        if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
        remark(line);
      },
    });
    // A second signal of the same kind ends the process at once, which loses nothing either.
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => running.stop());
    return running.run();
  });
  printSummary(summary, Math.round(systemClock.uptime() - startedAt), flags.json);
  const { ending } = summary;
  if ('message' in ending) throw new Failure(ending.kind, ending.message);
  if (ending.kind === 'stopped' && flags.untilEmpty)
    throw new Failure('partial', 'Stopped before the source was empty.');
}

function endpointOf(side: Side, text: string, flags: BridgeFlags): Endpoint {
  const name = side.toUpperCase();
  const endpoint = parseEndpoint(text);
  // The text is not quoted, since it may hold a password.
  if (!endpoint) {
    throw new Failure(
      'usage',
      `${name} must be a URL such as tcp://host:61613, tls://host:61613, ws://host or wss://host.`,
    );
  }
  const login = endpoint.login ?? flags[`${side}User`];
  const passcode = endpoint.passcode ?? flags[`${side}Password`];
  if (/[\0\r\n]/.test(`${login}${passcode}`)) {
    throw new Failure('usage', `The user or password for ${name} has a line break, which STOMP cannot carry.`);
  }
  const caFile = flags[`${side}Ca`];
  if (caFile !== undefined && !['tls:', 'wss:'].includes(endpoint.url.protocol)) {
    throw new Failure('usage', `--${side}-ca is given, but ${name} is not encrypted. Write tls:// or wss://.`);
  }
  const ca = caFile === undefined ? undefined : readCertificates(caFile);
  return { url: endpoint.url, login, passcode, ca, vhost: flags[`${side}Vhost`] ?? endpoint.vhost };
}

function readCertificates(file: string): string {
  let text: string;
  try {
    text = readFileSync(file, 'utf8');
  } catch (error) {
    throw new OperatorError(`Cannot read ${file}: ${whyUnreadable(error)}.`);
  }
  if (text.includes('CERTIFICATE-----')) return text;
  throw new OperatorError(`${file} holds no certificate. Give a PEM file.`);
}

function destinationsOf(names: string[]): string[] {
  const destinations = new Set(names.flatMap((name) => name.split(',')).map((name) => name.trim()));
  for (const name of destinations) {
    if (/^\/((remote-)?temp-(queue|topic)|user)\//.test(name)) {
      throw new Failure(
        'usage',
        `${quote(name)} cannot be bridged. Name a shared queue or topic, such as /queue/orders.`,
      );
    }
    checkName(name);
  }
  return [...destinations];
}

function checkName(name: string): void {
  try {
    parseAddress(name.replace(/\?.*/s, ''));
  } catch (error) {
    throw error instanceof StompError ? new Failure('usage', error.message) : error;
  }
}

function printSummary({ ending, destinations, schedules }: Summary, elapsedMs: number, isJson = false): void {
  const total = (field: 'moved' | 'bytes' | 'skipped'): number =>
    destinations.reduce((sum, counts) => sum + counts[field], 0);
  const [moved, bytes, skipped] = [total('moved'), total('bytes'), total('skipped')];
  if (isJson) printJson({ moved, bytes, skipped, elapsedMs, destinations, schedules });
  if (isJson || ('message' in ending && moved + skipped === 0 && !schedules?.moved)) return;
  if (schedules)
    print(
      `Moved ${counted(schedules.moved, 'schedule')}, and left ${formatCount(schedules.left)} to fire at the source.`,
    );
  print(`Moved ${counted(moved, 'message')} (${formatBytes(bytes)}) in ${formatDuration(elapsedMs)}.`);
  if (destinations.length > 1)
    for (const each of destinations) print(`  ${each.destination}: ${formatCount(each.moved)}`);
  if (skipped > 0) print(`Skipped ${counted(skipped, 'message')} that a bridge had brought, to avoid a loop.`);
}
