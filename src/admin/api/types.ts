// What the API answers with. Types only, so the console and the CLI load none of the broker by importing them.
export type { DestinationKind } from '../inventory.ts';
export type { Page } from '../paging.ts';
export type { Overview, WhoAmI } from './broker.ts';
export type { Broker } from './brokers.ts';
export type { Closed, ConnectionSummary as Connection, OnlineUser } from './connections.ts';
export type { Count } from './count.ts';
export type { DeadLetterGroup } from './dead-letters.ts';
export type {
  Consumer,
  DestinationDetail,
  DestinationPage,
  DestinationSummary as Destination,
  DurableSubscription,
} from './destinations.ts';
export type { TopicHistory } from './history.ts';
export type { Job } from './jobs.ts';
export type { DeliveryLimits } from './limits.ts';
export type { TailedMessage } from './message-content.ts';
export type { ListedMessage as Message, MessageDetail, MessageFailure } from './messages.ts';
export type { PreparedTransaction } from './prepared.ts';
export type { Batch, Published, PublishedBatch } from './publish.ts';
export type { Problem } from './router.ts';
export type { ScheduledMessage } from './scheduled.ts';
export type { FoundMessage } from './search.ts';
