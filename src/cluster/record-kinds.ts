import type { Ending, TrackedFrame } from '../connections/link.ts';

/** Any change to a record, or to what it means, needs a new version. Ends with different versions do not link. */
export const STREAM_VERSION = 1;

/** For a record that is about no one session. */
export const NO_CHANNEL = 0;

// Each comment lists the record's fields. A channel is one opening of one connection's session at the leader.

/** From either end. They are the same in every version. */
export const BOTH_WAYS = {
  /** The version. It comes first. */
  hello: 1,
  /** Nothing. */
  beat: 2,
} as const;

export const TO_LEADER = {
  /** `EdgeRules`, at the start and after each reload. */
  rules: 10,
  /** The number of a question, whether it has an answer, and that or the reason why not. */
  answer: 11,
  /** The name of a user whose first connection at the edge has logged in. */
  online: 12,
  /** The name of a user whose last has ended. */
  offline: 13,
  /** Whether the user has a name, that name, and each name that a packed session subscribed to. Its connection has ended. */
  unsubscribed: 14,
  /** How many bytes each session may send beyond its credit. It shrinks as the edge's memory fills. */
  window: 15,

  /** An `Opening`, and each subscription that the edge is serving. */
  open: 20,
  /** Whole frames, as STOMP 1.2 writes them. */
  frames: 21,
  /** How many more bytes of output the edge has taken. */
  credit: 22,
  /** The number of a tracked frame, one of `OUTCOMES`, and the number of its ping. */
  outcome: 23,
  /** The number of the ping that the client has answered. */
  pong: 24,
  /** For how many milliseconds the connection is being slowed. */
  slowed: 25,
  /** One of `ENDINGS`. */
  end: 26,
  /** Nothing. It accepts an `idle`, and is the last on its channel. */
  pack: 27,
} as const;

export const TO_EDGE = {
  /** What begins the ids of the edge's connections. */
  welcome: 40,
  /** One of `FAREWELLS`. */
  farewell: 41,
  /** Its number, one of `QUESTIONS`, and its JSON. */
  question: 42,
  /** A topic's message, as in `relayed-message.ts`. */
  publication: 43,
  /** A topic that now has presence, whose subscribers need their sessions. */
  unpack: 44,

  /** A frame that is no message. */
  frame: 50,
  /** One of `TRACKING`, whether it is text, the length up to its large body if it has one, and the frame. */
  message: 51,
  /** How many bytes of frames have been handled in all, and the window from now on. */
  credit: 52,
  /** Whether to count a frame towards the user's rates, and how many bytes. */
  debit: 53,
  /** Nothing. It answers a `#sync`. */
  synced: 54,
  /** A subscription that the edge serves from here on, as in `relayed-subscription.ts`. */
  subscribe: 55,
  /** Its id. */
  unsubscribe: 56,
  /** Whether the ending is orderly, and the number of each tracked frame. */
  recall: 57,
  /** Whether the socket must start no write. */
  hold: 58,
  /** Nothing. */
  dropMessages: 59,
  /** How many bytes of frames have been handled in all. If the edge has sent no more, the session may be packed. */
  idle: 60,
  /** The last frame, or no text. Only the end of a `hold` may follow. */
  close: 61,
} as const;

export const ENDINGS: readonly Ending[] = ['orderly', 'by-broker', 'lost'];
export const OUTCOMES: readonly TrackedFrame['state'][] = ['written', 'cut-off', 'queued'];
export const TRACKING = ['none', 'write', 'pong'] as const;
export const FAREWELLS = ['shutting-down', 'store-unavailable'] as const;
export const QUESTIONS = ['sync', 'authorize', 'broker', 'subscribers'] as const;

/**
 * The commands of the edge's own frames, which go among a client's to keep their place in its order. The edge refuses a
 * client's command that begins as these do.
 */
export const CONTROL = {
  prefix: '#',
  /** Asks for a `synced` once all before it is confirmed. */
  sync: '#sync',
  /** Its body is the identity, which is judged by the edge's latest rules from here on. */
  recheck: '#recheck',
  /** Their body is a `Refusal`. */
  refuseFrame: '#refuse-frame',
  refuseInput: '#refuse-input',
} as const;

/** A window is at least this, for frames to the leader and from it. Less than half of it is not worth a credit. */
export const LEAST_WINDOW_BYTES = { input: 8192, output: 2048 };
