import { OperatorError, quote } from '../../runtime/errors.ts';

export interface Report {
  file: string;
  notes: { line: number; text: string }[];
}

/** The spellings that Spring's CustomBooleanEditor accepts. */
const TRUE = /^(true|yes|on|1)$/i;
const FALSE = /^(false|no|off|0)$/i;

/** An XML element that remembers what has been read from it, so that nothing can be left out in silence. */
export class Element {
  private visited = false;
  private readonly read = new Set<string>();

  constructor(
    private readonly report: Report,
    readonly name: string,
    readonly line: number,
    private readonly attributes: Map<string, string>,
    readonly children: Element[],
  ) {}

  /** The elements at the end of a path of children's names. */
  all(...[name, ...rest]: string[]): Element[] {
    if (name === undefined) return [this];
    const named = this.children.filter((child) => child.name === name);
    for (const child of named) child.visited = true;
    return named.flatMap((child) => child.all(...rest));
  }

  /** The first element at the end of a path. Later ones of the same name stay unread, and so are listed as not carried. */
  first(...[name, ...rest]: string[]): Element | undefined {
    if (name === undefined) return this;
    const child = this.children.find((one) => one.name === name);
    if (child) child.visited = true;
    return child?.first(...rest);
  }

  /** The attribute as written, even if it holds a Spring placeholder, which `text` refuses. */
  raw(attribute: string): string | undefined {
    this.read.add(attribute);
    return this.attributes.get(attribute);
  }

  text(attribute: string): string | undefined {
    const value = this.raw(attribute)?.trim();
    if (!value?.includes('${')) return value;
    this.note(
      `${attribute}=${quote(value)} has a placeholder, whose value is not in this file. Write it in and import again.`,
    );
    return undefined;
  }

  list(attribute: string): string[] {
    return (this.text(attribute) ?? '').split(',').flatMap((item) => item.trim() || []);
  }

  flag(attribute: string): boolean | undefined {
    const value = this.text(attribute);
    if (value === undefined) return undefined;
    if (TRUE.test(value) || FALSE.test(value)) return TRUE.test(value);
    throw this.mistake(attribute, 'true or false');
  }

  whole(attribute: string, min: number, max = Number.POSITIVE_INFINITY): number | undefined {
    const value = this.number(attribute, /^[+-]?\d+$/, 'a whole number');
    if (value === undefined) return undefined;
    if (value < min) throw this.mistake(attribute, `${min} or more`);
    if (value > max) throw this.mistake(attribute, `${max} or less`);
    // Java's Long.MAX_VALUE is a common way to write "no end".
    return Math.min(value, Number.MAX_SAFE_INTEGER);
  }

  decimal(attribute: string): number | undefined {
    return this.number(attribute, /^\+?(\d{1,15}(\.\d*)?|\.\d+)$/, 'a number such as 1.5');
  }

  /** For a switch that Hoofbeat has in one position only: any other value is listed as not carried. */
  always(attribute: string, value: boolean): void {
    if (this.attributes.get(attribute) === String(value)) this.read.add(attribute);
  }

  note(problem: string): void {
    this.report.notes.push({ line: this.line, text: `<${this.name}> ${problem}` });
  }

  noteUnread(): void {
    for (const [attribute, value] of this.attributes) {
      if (this.read.has(attribute) || attribute === 'schemaLocation') continue;
      const shown = /password|secret/i.test(attribute) ? attribute : `${attribute}=${quote(value)}`;
      this.note(`${shown} ${whyNotCarried(attribute)}`);
    }
    for (const child of this.children) {
      if (child.visited) child.noteUnread();
      else child.note(whyNotCarried(child.name, child.attributes.get('class')));
    }
  }

  private number(attribute: string, form: RegExp, expected: string): number | undefined {
    const value = this.text(attribute);
    if (value !== undefined && !form.test(value)) throw this.mistake(attribute, expected);
    return value === undefined ? undefined : Number(value);
  }

  private mistake(attribute: string, expected: string): OperatorError {
    const written = `<${this.name}> ${attribute}=${quote(this.raw(attribute) ?? '')}`;
    return new OperatorError(`${this.report.file}:${this.line}: ${written} must be ${expected}.`);
  }
}

/** What to do instead, by the name of an element or attribute. */
const ADVICE: [RegExp, string][] = [
  [
    /^(persistenceAdapter|persistenceFactory|dataDirectory)$/,
    'Hoofbeat has its own store, set by data or store; hoofbeat bridge moves stored messages',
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
  [/^advisory|Advisory/, 'There are no ActiveMQ.Advisory topics; docs/activemq.md says what replaces them'],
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

function whyNotCarried(name: string, beanClass?: string): string {
  const advice = ADVICE.find(([names]) => names.test(name))?.[1];
  return `${beanClass ? `of class ${quote(beanClass)} ` : ''}has no counterpart.${advice ? ` ${advice}.` : ''}`;
}
