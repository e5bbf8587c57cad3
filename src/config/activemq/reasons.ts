import { quote } from '../../runtime/errors.ts';

/** What to do instead, by the name of an element or attribute. */
const ADVICE: [RegExp, string][] = [
  [
    /^(persistenceAdapter|persistenceFactory|dataDirectory)$/,
    'Hoofbeat has its own store, set by data or store; stored messages do not move',
  ],
  [/^persistent$/, 'Messages are stored unless their SEND says persistent:false'],
  [/^(managementContext|useJmx)$/, 'There is no JMX; use the console, the HTTP API and /metrics'],
  [/^networkConnectors$/, 'There are no networks of brokers; for a standby, see store'],
  [
    /^(systemUsage|memoryLimit|producerFlowControl)$/,
    'See limits.memoryBytes, and maxMessages and maxBytes under destinations',
  ],
  [/^pendingMessageLimitStrategy$/, 'A topic subscriber that falls limits.maxPendingBytes behind is closed instead'],
  [/Prefetch$/, 'Set activemq.prefetchSize on SUBSCRIBE'],
  [/^advisory|Advisory/, 'There are no advisory topics'],
  [/^(prioritizedMessages|schedulerSupport|useVirtualTopics|populateJMSXUserID)$/, 'This is always on'],
  [
    /^(destinations|gcInactiveDestinations)$/,
    'Destinations come into being on use, and empty unused ones are forgotten',
  ],
  [
    /^destinationInterceptors$/,
    'Virtual topics work under their default names only; a SEND can name several destinations',
  ],
  [/^sslContext$/, 'Export the certificate and key as PEM, and name them under tls'],
  [/^jaas/, 'List the users under auth.users, or use auth.jwt'],
  [/^(queue|topic)Suffix$/, 'Dead-letter queues are named by a prefix only'],
  [/^destinationPerDurableSubscriber$/, 'Each dead letter has an original-subscription header instead'],
  [/^temp(Queue|Topic|DestinationAuthorizationEntry)$/, 'Temporary destinations take no policy or rule'],
];

export function whyNotCarried(name: string, beanClass?: string): string {
  const advice = ADVICE.find(([names]) => names.test(name))?.[1];
  return `${beanClass ? `of class ${quote(beanClass)} ` : ''}has no counterpart.${advice ? ` ${advice}.` : ''}`;
}
