import { readdirSync, readFileSync } from 'node:fs';

// LevelDB's 74 and our own files, or PostgreSQL's connections; then key fetches, reloads and the pages' files.
const RESERVED = 112;
// For what the program around an embedded broker opens later.
const RESERVED_SHARE = 0.02;
const LEAST_SOCKETS = 8;

/** How many sockets this process can open, and still have descriptors for all else. */
export function spareDescriptors(): number {
  const limit = descriptorLimit();
  if (!Number.isFinite(limit)) return Infinity;
  return Math.max(LEAST_SOCKETS, Math.floor(limit * (1 - RESERVED_SHARE)) - RESERVED - readdirSync('/dev/fd').length);
}

/** NaN where there is none, as on Windows. Node raises the soft limit to the hard one as it starts. */
function descriptorLimit(): number {
  // A report looks up the name of every socket's peer, which can block a program that embeds the broker.
  if (process.platform === 'linux') {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1]);
  }
  const report = process.report.getReport() as { userLimits?: { open_files: { soft: number | 'unlimited' } } };
  return Number(report.userLimits?.open_files.soft);
}
