import { Document, isScalar, visit } from 'yaml';
import { OperatorError } from '../../runtime/errors.ts';
import type { Config } from '../config.ts';
import { authOf } from './auth.ts';
import { listenersOf } from './connectors.ts';
import { discardDeadLettersOf } from './dead-letters.ts';
import { destinationsOf } from './destinations.ts';
import type { Element, Report } from './element.ts';
import { readBrokers } from './xml.ts';

export interface Imported {
  /** A config file, which lists `notCarried` in its opening comment. */
  yaml: string;
  notCarried: string[];
}

const ALWAYS_ON = ['persistent', 'schedulerSupport', 'useVirtualTopics', 'populateJMSXUserID'];
const ALWAYS_OFF = ['advisorySupport', 'useJmx'];

const HEADING = [
  "Imported from ActiveMQ's XML. docs/activemq.md lists the ways in which the brokers differ whatever the config:",
  'above all, SEND is persistent by default, and NACK and ABORT retry by the redelivery policy.',
];

export async function importActiveMq(file: string): Promise<Imported> {
  const report: Report = { file, notes: [] };
  const [broker, ...others] = await readBrokers(report);
  if (!broker) throw new OperatorError(`${file} has no <broker> element. Give ActiveMQ Classic's activemq.xml.`);
  const config = configOf(broker);
  broker.noteUnread();
  for (const other of others)
    other.note('is left out, since a config holds one broker. Import it from a file of its own.');
  const notCarried = report.notes
    .sort((one, other) => one.line - other.line)
    .map(({ line, text }) => `line ${line}: ${text.replace(/\p{Cc}/gu, ' ')}`);
  return { yaml: yamlOf(config, notCarried), notCarried };
}

function configOf(broker: Element): Config {
  for (const attribute of ALWAYS_ON) broker.always(attribute, true);
  for (const attribute of ALWAYS_OFF) broker.always(attribute, false);
  const auth = authOf(broker);
  const destinations = destinationsOf(broker);
  return {
    ...listenersOf(broker, auth !== undefined),
    destinations: destinations.length > 0 ? destinations : undefined,
    discardDeadLetters: discardDeadLettersOf(broker),
    auth,
  };
}

function yamlOf(config: Config, notCarried: string[]): string {
  const document = new Document(config, { aliasDuplicateObjects: false });
  visit(document, {
    Seq(_, list): void {
      list.flow = list.items.every(isScalar);
    },
  });
  const wsPort = document.getIn(['ws', 'port'], true);
  if (isScalar(wsPort) && wsPort.value === false) wsPort.comment = ' web pages need a port here';
  const listed = notCarried.length > 0 ? ['', 'Not carried over:', ...notCarried.map((note) => `- ${note}`)] : [];
  const comment = [...HEADING, ...listed].map((line) => `# ${line}`.trimEnd()).join('\n');
  // An empty config is left blank rather than {}, so that keys can be added below.
  const blank = Object.values(config).every((value) => value === undefined);
  return `${comment}\n${blank ? '' : `\n${document.toString({ lineWidth: 0, flowCollectionPadding: false })}`}`;
}
