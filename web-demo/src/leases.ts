// A durable subscription lasts until it is deleted, and a tab can die without deleting its own. So each has a lease:
// its selector stops it from collecting when the lease is up, and the next visit to the demo deletes it.

export const LEASE_MS = 3600_000;
const PREFIX = 'hoofbeat-demo-lease:';

export function recordLease(name: string, endsAt: number): void {
  localStorage.setItem(PREFIX + name, String(endsAt));
}

export function forgetLease(name: string): void {
  localStorage.removeItem(PREFIX + name);
}

export function lapsedLeases(): string[] {
  return Object.entries(localStorage)
    .filter(([key, endsAt]) => key.startsWith(PREFIX) && Number(endsAt) < Date.now())
    .map(([key]) => key.slice(PREFIX.length));
}
