import { quote } from '../../runtime/errors.ts';
import type { DiscardConfig } from '../config.ts';
import { expressionsIn, problemWithDeadLetterName, problemWithExpression } from '../schema/destinations.ts';
import { DEFAULT_POLICY, type DeadLetterPolicy } from '../settings.ts';
import type { Element } from './element.ts';

/** Hoofbeat's defaults are ActiveMQ's. */
const DEFAULTS = DEFAULT_POLICY.deadLetter;

/** Java's regular expressions give these a meaning that JavaScript's do not, so they would match other names. */
const JAVA_ONLY = /\\[AaeGHhpPQRVXZz]|&&/;

/** Every field that matters under the entry's strategy. */
export function deadLetterOf(entry: Element | undefined): Partial<DeadLetterPolicy> {
  if (entry?.first('deadLetterStrategy', 'discarding')) return { strategy: 'discard' };
  const individual = entry?.first('deadLetterStrategy', 'individualDeadLetterStrategy');
  const strategy = individual ?? entry?.first('deadLetterStrategy', 'sharedDeadLetterStrategy');
  return {
    ...(individual ? individualNames(individual) : sharedName(strategy?.first('deadLetterQueue', 'queue'))),
    useQueueForQueueMessages: individual?.flag('useQueueForQueueMessages') ?? DEFAULTS.useQueueForQueueMessages,
    useQueueForTopicMessages: individual?.flag('useQueueForTopicMessages') ?? DEFAULTS.useQueueForTopicMessages,
    processExpired: strategy?.flag('processExpired') ?? DEFAULTS.processExpired,
    processNonPersistent: strategy?.flag('processNonPersistent') ?? DEFAULTS.processNonPersistent,
    expiration: strategy?.whole('expiration', 0) ?? DEFAULTS.expiration,
  };
}

function sharedName(queue: Element | undefined): Partial<DeadLetterPolicy> {
  return { strategy: 'shared', queue: nameIn(queue, 'physicalName', DEFAULTS.queue) };
}

function individualNames(strategy: Element): Partial<DeadLetterPolicy> {
  strategy.always('destinationPerDurableSubscriber', false);
  return {
    strategy: 'individual',
    queuePrefix: nameIn(strategy, 'queuePrefix', DEFAULTS.queuePrefix),
    topicPrefix: nameIn(strategy, 'topicPrefix', DEFAULTS.topicPrefix),
  };
}

function nameIn(element: Element | undefined, attribute: string, fallback: string): string {
  const name = element?.text(attribute) ?? fallback;
  const problem = problemWithDeadLetterName(name);
  if (problem) element?.note(`${attribute}=${quote(name)} is replaced by ${fallback}, since here it ${problem}`);
  return problem ? fallback : name;
}

export function discardDeadLettersOf(broker: Element): DiscardConfig | undefined {
  const plugin = broker.first('plugins', 'discardingDLQBrokerPlugin');
  if (!plugin) return undefined;
  // The plugin's dropAll defaults to true. A placeholder, whose value we cannot know, is read as false, which loses nothing.
  const dropAll = plugin.raw('dropAll') === undefined || (plugin.flag('dropAll') ?? false);
  const dropOnly = expressionsIn(plugin.text('dropOnly') ?? '').filter((expression) => {
    const readable = !JAVA_ONLY.test(expression) && !problemWithExpression(expression);
    if (!readable)
      plugin.note(`dropOnly ${quote(expression)} is left out. Rewrite it as a JavaScript regular expression.`);
    return readable;
  });
  if (dropAll && dropOnly.length > 0) {
    plugin.note('dropOnly has no effect, there or here, while dropAll is true: every dead letter is dropped.');
  }
  return {
    dropAll,
    dropOnly: dropOnly.length > 0 ? dropOnly : undefined,
    dropTemporaryQueues: plugin.flag('dropTemporaryQueues'),
    dropTemporaryTopics: plugin.flag('dropTemporaryTopics'),
    reportInterval: plugin.whole('reportInterval', 0),
  };
}
