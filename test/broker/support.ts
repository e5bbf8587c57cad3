import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { type AddressInfo, connect, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { type ClientOptions, WebSocket } from 'ws';
import { type BrokerOptions, createBroker } from '../../src/index.ts';
import type { LogLine } from '../support/process.ts';

export const CONNECT = 'CONNECT\naccept-version:1.2\n\n\0';
export const ANYONE = { anonymous: true };
export const FREE_PORTS = { ws: { port: 0 }, tcp: { port: 0 }, http: { port: 0 } };

export function tempFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function recordingLog() {
  const lines: LogLine[] = [];
  const record = (fields: object, msg: string) => void lines.push({ ...fields, msg });
  return { lines, debug: record, info: record, warn: record, error: record };
}

/** A broker in this process, on free ports, that is closed when the test ends. */
export async function embed(options: BrokerOptions = {}) {
  const logger = recordingLog();
  const { server, path, ...config } = { data: tempFolder(), ...FREE_PORTS, ...options };
  const broker = await createBroker({ ...config, server, path, logger });
  onTestFinished(() => broker.close());
  const urls = broker.urls as Record<'ws' | 'tcp' | 'http', string>;
  const refusals = () => logger.lines.filter(({ msg }) => msg === 'refused').map(({ reason }) => reason);
  return { broker, config, urls, log: logger.lines, refusals };
}

export const portOf = (url: string) => Number(new URL(url).port);

/** Has `server` listen until the test ends, and gives its port. */
export async function listening(server: Server, port = 0, host = '127.0.0.1'): Promise<number> {
  await once(server.listen(port, host), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

export async function accepts(port: number, host = '127.0.0.1'): Promise<boolean> {
  const socket = connect(port, host);
  const [{ status }] = await Promise.allSettled([once(socket, 'connect')]);
  socket.destroy();
  return status === 'fulfilled';
}

/** Unlike fetch, this sends any Host and any path just as given. */
export async function get(url: string, options: RequestOptions = {}) {
  const target = url.replace(/^ws/, 'http');
  const request = (target.startsWith('https') ? https : http).get(target, { agent: false, ...options });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

export async function openWebSocket(url: string, options: ClientOptions = {}, protocols: string[] = []) {
  const ws = new WebSocket(url, protocols, options);
  onTestFinished(() => ws.terminate());
  await once(ws, 'open');
  return ws;
}

/** The command that answers a CONNECT over WebSocket, or the HTTP status that refused the upgrade. */
export async function greeting(url: string, options: ClientOptions = {}): Promise<string> {
  try {
    const ws = await openWebSocket(url, options);
    ws.send(CONNECT);
    const [answer] = await once(ws, 'message');
    return String(answer).split('\n')[0] as string;
  } catch (error) {
    return (error as Error).message.replace('Unexpected server response: ', '');
  }
}
