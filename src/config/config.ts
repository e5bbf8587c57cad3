import type {
  AuthorizeSettings,
  ClusterSettings,
  DestinationEntry,
  DiscardDeadLetters,
  JwtSettings,
  Limits,
  LogLevel,
  QuotaEntry,
  TlsFiles,
} from './settings.ts';

/** A broker's configuration, shaped as `hoofbeat.yaml`. Times are milliseconds. See docs/configuration.md. */
export interface Config {
  /** The folder that holds the messages. Default `./data`. */
  data?: string;
  /** Where the WebSocket and TCP listeners bind. Default `127.0.0.1`; any but loopback needs `auth`. */
  host?: string;
  /** STOMP over WebSocket. Default port 61614. */
  ws?: ListenerConfig;
  /** STOMP over TCP. Default port 61613. */
  tcp?: ListenerConfig & { autoSubscribeReplies?: boolean };
  /** The console, API and metrics. Default port 8161. */
  http?: HttpConfig;
  /** Default `info`. */
  logLevel?: LogLevel;
  /** Keeps messages in PostgreSQL instead of `data`, so that several brokers share the clients and one can take over. */
  store?: StoreConfig;
  /** How many more processes on this machine take the clients. Default 0. */
  workers?: number;
  /** With `store`: where the leader takes links from other brokers, for firewalls and NAT. */
  cluster?: ClusterSettings;
  /** Over how long a broker that stops closes its connections. Default 0, or 5000 with `store`. */
  drainMs?: number;
  /** Policies by pattern. Every matching entry applies, and the more specific wins, field by field. */
  destinations?: DestinationEntry[];
  /** Which dead letters to drop instead of keeping. */
  discardDeadLetters?: DiscardConfig;
  /** Logins and rights. Without it any login has every right, and only this machine can connect. */
  auth?: AuthConfig;
  /** The web pages that may open a WebSocket, such as `https://shop.example`. */
  allowedOrigins?: string[];
  limits?: Partial<Limits>;
}

export interface ListenerConfig {
  /** 0 picks a free port, and `false` leaves this listener out. */
  port?: number | false;
  tls?: TlsFiles;
}

export interface HttpConfig extends Omit<ListenerConfig, 'port'> {
  /** As for the other listeners, or `shared` for the WebSocket port, which needs `auth`. */
  port?: number | false | 'shared';
  /** Default `127.0.0.1`, whatever the top-level `host` is. */
  host?: string;
}

export interface StoreConfig {
  /** A `postgres://` URL. */
  postgres: string;
  /** How long a silent leader keeps its place. Default 5000. */
  leaseMs?: number;
  /** Brokers with different names share a database and nothing else. Default `hoofbeat`. */
  name?: string;
}

export interface DiscardConfig extends Partial<Omit<DiscardDeadLetters, 'dropOnly'>> {
  /** Regular expressions over a whole source name without its prefix, as a list or split by spaces. */
  dropOnly?: string[] | string;
}

export interface AuthConfig {
  users?: UserConfig[];
  /** Give one of `secret`, `publicKey` (PEM text, or its path) and `jwksUrl`. `jwksUrl` needs `audience`. */
  jwt?: Partial<JwtSettings>;
  /** Also lets in clients with no credentials, as the group `anonymous`. */
  anonymous?: boolean;
  /** All that no rule allows is refused. Matching rules add up. */
  rules?: RuleConfig[];
  /** Asks the application about some names, when no rule allows. */
  authorize?: AuthorizeSettings;
  /** What each user of a group may take. -1 is no limit. Of the entries that set a field, the most generous wins. */
  quotas?: QuotaEntry[];
}

/** Give one of `password` and `passwordHash`. */
export interface UserConfig {
  name: string;
  password?: string;
  /** From `hoofbeat hash-password`. */
  passwordHash?: string;
  groups?: string[];
}

export interface RuleConfig {
  /** A destination or a pattern, such as `/topic/news.>`. In `/topic/org.{org}.>`, `{org}` is that claim of the token. */
  match: string;
  /** The groups that may subscribe. `everyone` is any logged-in user. */
  read?: string[];
  /** The groups that may send. */
  write?: string[];
}
