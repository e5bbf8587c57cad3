import { existsSync, readFileSync } from 'node:fs';
import { vi } from 'vitest';
import type { Broker } from '../../src/admin/api/types.ts';
import { type Fields, tcpClient } from '../support/client.ts';

export const PATIENCE = { timeout: 30_000, interval: 20 };

export async function api(httpUrl: string, path: string, init?: RequestInit) {
  return (await fetch(`${httpUrl}/api/${path}`, init)).json();
}

export async function brokersAt(httpUrl: string, headers = {}): Promise<Broker[]> {
  return (await api(httpUrl, 'brokers', { headers })).items;
}

export const workersAt = async (httpUrl: string, headers = {}) =>
  (await brokersAt(httpUrl, headers)).flatMap(({ workers }) => workers.map(({ pid }) => pid));

export const logIn = async (tcpUrl: string, fields: Fields = {}) => (await tcpClient(tcpUrl)).logIn(fields);

/** For a port that may be closed for a moment. */
export const logInSoon = (tcpUrl: string, fields: Fields = {}) => vi.waitFor(() => logIn(tcpUrl, fields), PATIENCE);

/** A process that no one has waited for yet is still listed, as a zombie. */
export const isRunning = (pid: number) =>
  existsSync(`/proc/${pid}`) && !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
