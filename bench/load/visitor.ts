// The process of the `visitor` scenario's visitor. See `beside` for how it is spoken to.
import { once } from 'node:events';
import type { Headers } from '../stomp/frame.ts';
import type { Endpoint } from '../stomp/wire.ts';
import { EXCESSES, Visitor } from './excesses.ts';

process.on('disconnect', () => process.exit());
const [orders] = (await once(process, 'message')) as [{ endpoint: Endpoint; login: Headers; excess: string }];
const visitor = new Visitor(orders.endpoint, orders.login);
await EXCESSES[orders.excess]?.(visitor);
process.once('message', () => process.send?.({ acts: visitor.acts, refusals: visitor.refusals }));
process.send?.({});
