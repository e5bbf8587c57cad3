// The config as the broker uses it: checked, and with every default filled in. Plain data, so any folder may import it.

export interface RedeliveryPolicy {
  maximumRedeliveries: number;
  initialRedeliveryDelay: number;
  redeliveryDelay: number;
  useExponentialBackOff: boolean;
  backOffMultiplier: number;
  maximumRedeliveryDelay: number;
  useCollisionAvoidance: boolean;
  collisionAvoidanceFactor: number;
  nonBlockingRedelivery: boolean;
}

export interface DeadLetterPolicy {
  strategy: 'shared' | 'individual' | 'discard';
  queue: string;
  queuePrefix: string;
  topicPrefix: string;
  useQueueForQueueMessages: boolean;
  useQueueForTopicMessages: boolean;
  processExpired: boolean;
  processNonPersistent: boolean;
  expiration: number;
}

export interface HistoryPolicy {
  messages: number;
  /** Of headers and bodies. 0 is no limit. */
  maxBytes: number;
  /** 0 keeps a message until newer ones push it out. */
  maxAge: number;
}

/** At most `messages` deliveries in any `per` milliseconds. 0 messages is no limit. */
export interface RateLimit {
  messages: number;
  per: number;
}

/** For `ackTimeout`, `maxInFlight`, `maxMessages`, `maxBytes` and `idleExpiry`, 0 is none. */
export interface DestinationPolicy {
  redelivery: RedeliveryPolicy;
  deadLetter: DeadLetterPolicy;
  history: HistoryPolicy;
  presence: 'names' | 'count' | 'off';
  presenceGrace: number;
  ackTimeout: number;
  rateLimit: RateLimit;
  maxInFlight: number;
  maxMessages: number;
  maxBytes: number;
  dedupWindow: number;
  idleExpiry: number;
}

export type DestinationEntry = { match: string } & {
  [Key in keyof DestinationPolicy]?: Partial<DestinationPolicy[Key]>;
};

export interface DiscardDeadLetters {
  dropAll: boolean;
  /** Regular expressions, each over a whole source name without its prefix. */
  dropOnly: string[];
  dropTemporaryQueues: boolean;
  dropTemporaryTopics: boolean;
  reportInterval: number;
}

export interface Limits {
  maxFrameBytes: number;
  maxHeaderBytes: number;
  connectTimeout: number;
  maxConnections: number;
  maxDestinations: number;
  maxSubscriptions: number;
  maxTransactions: number;
  maxTransactionBytes: number;
  maxSelectorBytes: number;
  maxPendingBytes: number;
  memoryBytes: number;
  minFreeDiskBytes: number;
}

/** Has exactly one of `password` and `passwordHash`. */
export interface User {
  name: string;
  password?: string;
  passwordHash?: string;
  groups: string[];
}

/** Has exactly one of `secret`, `publicKey` (PEM text) and `jwksUrl`. */
export interface JwtSettings {
  secret?: string;
  publicKey?: string;
  jwksUrl?: string;
  algorithms?: string[];
  issuer?: string;
  audience?: string;
  /** A claim's name, a path with dots, or a path's parts. */
  groupsClaim: string | string[];
  /** A token with one of these groups is an admin. No other is. */
  adminGroups?: string[];
}

export interface Rule {
  match: string;
  read: string[];
  write: string[];
}

export type Action = 'read' | 'write';

/** What the application is asked when no rule allows. */
export interface AuthorizeQuestion {
  /** Null for an anonymous client. */
  user: string | null;
  groups: string[];
  /** All the claims of the user's token. Empty for a client with no token. */
  claims: Record<string, unknown>;
  action: Action;
  /** One full name, with no wildcard, alias or option, such as `/topic/room.7`. */
  destination: string;
}

export interface AuthorizeAnswer {
  allow: boolean;
  /** For how many milliseconds a yes holds. Default 60,000. */
  ttl?: number;
}

export type Authorize = (question: AuthorizeQuestion) => AuthorizeAnswer | Promise<AuthorizeAnswer>;

export interface AuthorizeSettings {
  /** The patterns of the names that the application is asked about. */
  match: string[];
  /** Where each question is posted, or a function that answers it. */
  url: string | Authorize;
  /** Sent as `Authorization: Bearer …`. A URL needs one. */
  secret?: string;
}

export type QuotaField = keyof typeof DEFAULT_VISITOR_QUOTA;

/** -1 is no limit. */
export type QuotaEntry = { group: string } & Partial<Record<QuotaField, number>>;

export interface AuthSettings {
  users: User[];
  jwt?: JwtSettings;
  anonymous: boolean;
  rules: Rule[];
  authorize?: AuthorizeSettings;
  quotas: QuotaEntry[];
}

/** Paths of PEM files. */
export interface TlsFiles {
  cert: string;
  key: string;
}

export interface ListenerSettings {
  /** `false` leaves this listener out. */
  port: number | false;
  tls?: TlsFiles;
}

export interface PostgresSettings {
  postgres: string;
  leaseMs: number;
  /** Brokers with different names share a database and nothing else. */
  name: string;
}

/** Where a leader takes links from other brokers. Each part has a default that needs no config. */
export interface ClusterSettings {
  host?: string;
  port?: number;
  /** What the others dial: a host, or `host:port`. */
  advertise?: string;
}

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export interface Settings {
  data: string;
  host: string;
  ws: ListenerSettings;
  tcp: ListenerSettings & { autoSubscribeReplies?: boolean | undefined };
  /** `shared` serves it on the WebSocket port. */
  http: { host: string; port: number | false | 'shared'; tls?: TlsFiles };
  logLevel: LogLevel;
  store?: PostgresSettings;
  workers: number;
  cluster?: ClusterSettings | undefined;
  drainMs: number;
  destinations: DestinationEntry[];
  discardDeadLetters: DiscardDeadLetters;
  auth?: AuthSettings;
  allowedOrigins?: string[];
  limits: Limits;
}

const KIB = 1024;
const MIB = 1024 * KIB;

export const DEFAULT_VISITOR_QUOTA = {
  connections: 100,
  subscriptions: 1000,
  durableSubscriptions: 10,
  searches: 64,
  schedules: 0,
  messageBytes: MIB,
  memoryBytes: 8 * MIB,
  storedBytes: 64 * MIB,
  framesPerSecond: 200,
  bytesPerSecond: MIB,
};

export const DEFAULT_POLICY: DestinationPolicy = {
  redelivery: {
    maximumRedeliveries: 6,
    initialRedeliveryDelay: 1000,
    redeliveryDelay: 1000,
    useExponentialBackOff: false,
    backOffMultiplier: 5,
    maximumRedeliveryDelay: -1,
    useCollisionAvoidance: false,
    collisionAvoidanceFactor: 0.15,
    nonBlockingRedelivery: true,
  },
  deadLetter: {
    strategy: 'shared',
    queue: 'ActiveMQ.DLQ',
    queuePrefix: 'ActiveMQ.DLQ.Queue.',
    topicPrefix: 'ActiveMQ.DLQ.Topic.',
    useQueueForQueueMessages: true,
    useQueueForTopicMessages: true,
    processExpired: true,
    processNonPersistent: false,
    expiration: 0,
  },
  history: { messages: 0, maxBytes: 0, maxAge: 0 },
  presence: 'off',
  presenceGrace: 3000,
  ackTimeout: 0,
  rateLimit: { messages: 0, per: 1000 },
  maxInFlight: 0,
  maxMessages: 0,
  maxBytes: 0,
  dedupWindow: 600_000,
  idleExpiry: 0,
};

export const DEFAULT_SETTINGS: Settings = {
  data: './data',
  host: '127.0.0.1',
  ws: { port: 61614 },
  tcp: { port: 61613 },
  http: { host: '127.0.0.1', port: 8161 },
  logLevel: 'info',
  workers: 0,
  drainMs: 0,
  destinations: [],
  discardDeadLetters: {
    dropAll: false,
    dropOnly: [],
    dropTemporaryQueues: true,
    dropTemporaryTopics: true,
    reportInterval: 1000,
  },
  limits: {
    maxFrameBytes: 16 * MIB,
    maxHeaderBytes: 64 * KIB,
    connectTimeout: 10_000,
    maxConnections: 100_000,
    maxDestinations: 2_000_000,
    maxSubscriptions: 10_000,
    maxTransactions: 100,
    maxTransactionBytes: 64 * MIB,
    maxSelectorBytes: 16 * KIB,
    maxPendingBytes: 32 * MIB,
    memoryBytes: 256 * MIB,
    minFreeDiskBytes: 256 * MIB,
  },
};
