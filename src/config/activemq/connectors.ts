import { quote } from '../../runtime/errors.ts';
import { isLoopback } from '../../runtime/loopback.ts';
import type { Config } from '../config.ts';
import { HOST } from '../overrides.ts';
import { LARGEST_FRAME_BYTES } from '../schema/config.ts';
import { DEFAULT_SETTINGS } from '../settings.ts';
import type { Element } from './element.ts';

interface Connector {
  element: Element;
  url: URL;
  listener: 'tcp' | 'ws';
  host: string;
  secure: boolean;
}

const CONNECTIONS = 'maximumConnections';
const FRAME_SIZE = 'wireFormat.maxFrameSize';

/** A file with no STOMP connector at all leaves the default listeners. */
export function listenersOf(broker: Element, hasAuth: boolean): Pick<Config, 'host' | 'tcp' | 'ws' | 'limits'> {
  const connectors = broker.all('transportConnectors', 'transportConnector').flatMap(connectorOf);
  if (connectors.length === 0) return {};
  const [tcp, ws] = (['tcp', 'ws'] as const).map((name) =>
    chosen(connectors.filter(({ listener }) => listener === name)),
  );
  const used = [tcp, ws].filter((connector) => connector !== undefined);
  return {
    host: hostOf(used, hasAuth),
    tcp: { port: tcp ? Number(tcp.url.port || DEFAULT_SETTINGS.tcp.port) : false },
    // `new URL('ws://host:80').port` is empty, since 80 is that scheme's default.
    ws: { port: ws ? Number(ws.url.port || 80) : false },
    limits: limitsOf(used),
  };
}

function connectorOf(element: Element): Connector | [] {
  element.raw('name');
  const uri = element.text('uri');
  if (uri === undefined) return [];
  const url = URL.canParse(uri) ? new URL(uri) : undefined;
  const host = HOST.read(url?.hostname.replace(/^\[|\]$/g, '') ?? '');
  if (!url || !host || !/^(stomp|auto|wss?)\b/.test(url.protocol)) {
    element.note(`${quote(uri.replace(/\?.*/s, ''))} is left out. Hoofbeat speaks only STOMP, over TCP and WebSocket.`);
    return [];
  }
  const listener = url.protocol.startsWith('ws') ? 'ws' : 'tcp';
  return { element, url, listener, host, secure: /ssl|wss/.test(url.protocol) };
}

/** There is one listener of each kind. It must not serve in the clear on a port that had TLS. */
function chosen(connectors: Connector[]): Connector | undefined {
  const plain = connectors.filter(({ secure }) => !secure);
  const stomp = plain.filter(({ url }) => !url.protocol.startsWith('auto'));
  const usual = stomp.find(({ url, listener }) => Number(url.port) === DEFAULT_SETTINGS[listener].port);
  const choice = usual ?? stomp[0] ?? plain[0];
  for (const { element, url, listener, secure } of connectors.filter((connector) => connector !== choice)) {
    const why = secure
      ? `Export its certificate and key as PEM, and set ${listener}.port and ${listener}.tls.`
      : `There is only one ${listener} listener.`;
    element.note(`${quote(`${url.protocol}//${url.host}`)} is left out. ${why}`);
  }
  if (choice?.url.protocol.startsWith('auto')) choice.element.note('now takes STOMP alone.');
  return choice;
}

function hostOf(connectors: Connector[], hasAuth: boolean): string | undefined {
  const local = connectors.find(({ host }) => isLoopback(host));
  const host = hasAuth ? (local ?? connectors[0])?.host : local?.host;
  for (const connector of connectors.filter((one) => one.host !== host)) {
    const why = hasAuth
      ? 'Both listeners share one host.'
      : 'With no auth, only loopback is allowed. Add auth, then set host.';
    connector.element.note(`does not listen on ${connector.host}. ${why}`);
  }
  return host;
}

/** ActiveMQ's limits are for each connector, and ours for the whole broker. */
function limitsOf(connectors: Connector[]): Config['limits'] {
  for (const { element, url } of connectors) {
    for (const [option, value] of url.searchParams) {
      const carried = [CONNECTIONS, FRAME_SIZE].includes(option) && connectors.every((one) => limitIn(one, option));
      if (!carried) element.note(`option ${quote(`${option}=${value}`)} has no counterpart for one listener.`);
    }
  }
  const connections = connectors.map((connector) => limitIn(connector, CONNECTIONS));
  const sizes = connectors.map((connector) => limitIn(connector, FRAME_SIZE));
  const maxConnections = connections.includes(0) ? 0 : connections.reduce((sum, count) => sum + count, 0);
  const maxFrameBytes = sizes.includes(0) ? 0 : Math.min(Math.max(0, ...sizes), LARGEST_FRAME_BYTES);
  if (!maxConnections && !maxFrameBytes) return undefined;
  return { maxConnections: maxConnections || undefined, maxFrameBytes: maxFrameBytes || undefined };
}

/** Returns 0 if the connector sets no such limit. */
function limitIn({ url }: Connector, option: string): number {
  const value = url.searchParams.get(option) ?? '';
  return /^\d{1,15}$/.test(value) ? Number(value) : 0;
}
