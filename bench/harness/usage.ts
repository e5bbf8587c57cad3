import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const MB = 1024 * 1024;
// USER_HZ, which is 100 wherever Node runs on Linux.
const TICK_MS = 10;

export interface Usage {
  /** User and system time, of all threads. */
  cpuMs: number;
  rssMb: number;
  peakRssMb: number;
}

/** What a process has used since it started. Needs Linux. */
export function usageOf(pid: number): Usage {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12);
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const megabytes = (field: string): number => Number(status.match(`${field}:\\s*(\\d+)`)?.[1]) / 1024;
  return { cpuMs: (Number(user) + Number(system)) * TICK_MS, rssMb: megabytes('VmRSS'), peakRssMb: megabytes('VmHWM') };
}

export function childrenOf(pid: number): number[] {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).map(Number);
}

/** What several processes have used together. */
export function totalUsageOf(pids: number[]): Usage {
  const all = pids.map(usageOf);
  const total = (field: keyof Usage): number => all.reduce((sum, usage) => sum + usage[field], 0);
  return { cpuMs: total('cpuMs'), rssMb: total('rssMb'), peakRssMb: total('peakRssMb') };
}

export function diskMb(folder: string): number {
  // A store deletes files as it runs, so one that was listed may be gone.
  const bytesOf = (name: string): number =>
    (statSync(join(folder, name), { throwIfNoEntry: false })?.blocks ?? 0) * 512;
  return readdirSync(folder, { recursive: true, encoding: 'utf8' }).reduce((sum, name) => sum + bytesOf(name), 0) / MB;
}
