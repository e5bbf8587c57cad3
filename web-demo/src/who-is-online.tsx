import type { Presence } from 'hoofbeat/client';
import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { CUSTOMERS, VISITORS } from './broker.ts';
import { type Connected, warn } from './use-client.ts';

const NAMES = new Map(Object.entries(CUSTOMERS));
const list = new Intl.ListFormat('en');

/** The broker says who is there, so this also counts the customers' other tabs and browsers. */
export function WhoIsOnline({ client, status }: Connected): JSX.Element {
  const [presence, setPresence] = useState<Presence>();
  useEffect(() => void client?.presence(VISITORS, setPresence).catch(warn), [client]);

  return (
    <output class="who hint" aria-label="Who is online">
      {presence && status === 'connected' && `Online: ${describe(presence)}`}
    </output>
  );
}

function describe({ users, count }: Presence): string {
  if (count === 0) return 'no one';
  if (!users?.length) return String(count);
  return list.format(users.map((user) => NAMES.get(user) ?? user).sort());
}
