// What the API answers with. Types only, so the console and the CLI load none of the broker by importing them.
export type { Overview, WhoAmI } from './broker.ts';
export type { Page, Problem } from './common.ts';
export type { Closed, Connection, OnlineUser } from './connections.ts';
export type {
  Consumer,
  Destination,
  DestinationDetail,
  DestinationKind,
  DestinationPage,
  DurableSubscription,
} from './destinations.ts';
export type { Job } from './jobs.ts';
export type { DeadLetterGroup, Message, ScheduledMessage, TailedMessage } from './messages.ts';
