const GROUP_SIZE = 10;
const BODY_BYTES = 256;

interface Audience {
  /** What a user's page subscribes to. */
  source(user: number): string;
  /** Where a service sends to reach that page. */
  destination(user: number): string;
  ack: 'auto' | 'client-individual';
}

function shared(nameFor: (user: number) => string): Audience {
  return { source: nameFor, destination: nameFor, ack: 'auto' };
}

function personal(name: string, ack: Audience['ack']): Audience {
  return { source: () => `/user${name}`, destination: (user) => `/user/user${user}${name}`, ack };
}

/** The ways to reach a page. */
export const AUDIENCES = {
  everyone: shared(() => '/topic/news.all'),
  group: shared((user) => `/topic/news.group${Math.floor(user / GROUP_SIZE)}`),
  'own topic': personal('/topic/alerts', 'auto'),
  inbox: personal('/queue/mail', 'client-individual'),
};
export type AudienceName = keyof typeof AUDIENCES;

/** A round brings each page one message. From this body, a page can tell that it is the next, and is meant for it. */
export function bodyOf(round: number, destination: string): string {
  return `${round} ${destination} `.padEnd(BODY_BYTES, '.');
}
