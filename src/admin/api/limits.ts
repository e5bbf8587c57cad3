import { z } from '@hono/zod-openapi';
import type { Core, Queue } from '../../core/core.ts';
import { count } from './router.ts';

export const DeliveryLimits = z
  .object({
    rateLimit: z
      .object({ messages: count, per: count, used: count.describe('The deliveries of the last `per` milliseconds.') })
      .nullable(),
    maxInFlight: count.nullable(),
    reached: z.enum(['rateLimit', 'maxInFlight']).nullable().describe('The one that allows no delivery now.'),
  })
  .openapi('DeliveryLimits');
export type DeliveryLimits = z.infer<typeof DeliveryLimits>;

/** Null if its policy sets none. */
export function limitsOf(queue: Queue, { rateLimits }: Pick<Core, 'rateLimits'>): DeliveryLimits | null {
  if (!queue.isLimited) return null;
  const { rateLimit, maxInFlight } = queue.policy;
  return {
    rateLimit: rateLimit.messages > 0 ? { ...rateLimit, used: rateLimits.used(queue) } : null,
    maxInFlight: maxInFlight || null,
    reached: queue.limitReached ?? null,
  };
}
