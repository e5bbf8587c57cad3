// The other processes of a broker or a cluster, as the API sees them. It is loaded at start, so it must not import zod.
import { randomBytes } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { hostname } from 'node:os';
import type { Access } from '../access/access.ts';
import { VERSION } from '../runtime/version.ts';
import type { Session } from '../sessions/session.ts';
import type { Forwarded } from '../transports/forwarded-requests.ts';

/** One run of one broker. Its workers go by it too. */
export interface BrokerIdentity {
  id: string;
  name: string;
  version: string;
  startedAt: number;
}

export function newBrokerIdentity(startedAt: number): BrokerIdentity {
  return { id: randomBytes(6).toString('hex'), name: `${hostname()}, pid ${process.pid}`, version: VERSION, startedAt };
}

export interface ProcessStatus {
  /** Those that have logged in. */
  connections: number;
  residentBytes: number;
  /** The top-level keys of its config that differ from the leader's. */
  configDiffers: string[];
}

/** A worker or another broker that is linked to this leader. */
export interface EdgeProcess {
  readonly broker: BrokerIdentity;
  readonly workerPid: number | undefined;
  /** Undefined for the leader's own workers. */
  readonly address: string | undefined;
  /** Its own rules and quotas. */
  readonly access: Access;
  readonly userNames: Iterable<string>;
  readonly status: ProcessStatus;
  /** Brings `status` and the leader's counters up to date, or leaves them if the edge is slow to answer. */
  refresh(): Promise<void>;
  /** Resolves with undefined if its link ends first, which closes all its connections. */
  ask<Answer>(question: object): Promise<Answer | undefined>;
  /** There once that connection has needed more than its edge has. */
  sessionOf(connectionId: string): Session | undefined;
}

/** The way from an edge to its leader's API. Both reject with `not-serving` if the link breaks before an answer. */
export interface Forwarder {
  forward(request: IncomingMessage, response: ServerResponse, forwarded: Forwarded): Promise<void>;
  send(method: string, path: string, forwarded: Forwarded, body?: Buffer): Promise<IncomingMessage>;
}

export async function refreshAll(edges: readonly EdgeProcess[]): Promise<void> {
  await Promise.all(edges.map((edge) => edge.refresh()));
}
