import { IDEMPOTENCY_KEY_RECORDS } from '../commit/idempotency.ts';
import { PRODUCER_RECORDS } from '../commit/producers.ts';
import {
  HISTORY_NAME_RECORDS,
  HISTORY_RECORDS,
  HISTORY_TIMER_RECORDS,
  POSITIONS_RECORD,
  RESTORED_RECORD,
} from '../history/history-records.ts';
import { BODY_RECORDS, HOLDER_RECORDS } from '../messages/bodies.ts';
import { PREPARED_RECORDS, STORE_NAME_RECORD } from '../prepared/prepared-records.ts';
import { COUNTS_RECORDS, DEFINITION_RECORDS, PACKED_NAME_RECORDS } from '../queues/catalog.ts';
import { MESSAGE_RECORDS } from '../queues/message-records.ts';
import { PACKED_QUEUE_RECORDS } from '../queues/packed-queues.ts';
import { RECENT_DELIVERY_RECORDS } from '../queues/rate-limits.ts';
import { USAGE_RECORDS, USERS_DEAD_LETTER_RECORDS } from '../queues/usage.ts';
import { FAILURE_RECORDS } from '../redelivery/failures.ts';
import { SCHEDULE_COUNT_RECORD, SCHEDULE_KEY_RECORDS, SCHEDULE_RECORDS } from '../scheduling/schedule-record.ts';
import { TIMER_RECORDS } from '../scheduling/timers.ts';
import type { RecordKind } from './record-kind.ts';

/**
 * Every kind of record that the core stores. A salvage refuses a store that has any other, so a new kind must be added
 * here. Their checks finish in this order.
 */
export const RECORD_KINDS: readonly RecordKind[] = [
  MESSAGE_RECORDS,
  FAILURE_RECORDS,
  BODY_RECORDS,
  HOLDER_RECORDS,
  HISTORY_NAME_RECORDS,
  HISTORY_RECORDS,
  HISTORY_TIMER_RECORDS,
  POSITIONS_RECORD,
  RESTORED_RECORD,
  DEFINITION_RECORDS,
  COUNTS_RECORDS,
  PACKED_QUEUE_RECORDS,
  PACKED_NAME_RECORDS,
  SCHEDULE_RECORDS,
  SCHEDULE_KEY_RECORDS,
  SCHEDULE_COUNT_RECORD,
  PREPARED_RECORDS,
  STORE_NAME_RECORD,
  RECENT_DELIVERY_RECORDS,
  IDEMPOTENCY_KEY_RECORDS,
  PRODUCER_RECORDS,
  TIMER_RECORDS,
  USAGE_RECORDS,
  USERS_DEAD_LETTER_RECORDS,
];
