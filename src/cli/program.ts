import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { VERSION } from '../runtime/version.ts';

const EXIT_CODES = `
Exit codes: 0 done, 1 failed, 2 wrong usage, 3 broker unreachable or not serving,
4 login or right refused, 5 done only in part.`;

/** Every command. Each loads its own code when it runs, so that it does not load other commands' libraries. */
export function createProgram(): Command {
  const program = new Command('hoofbeat')
    .description('A STOMP broker with JMS guarantees.')
    .version(VERSION)
    .showHelpAfterError('Add --help to see the options.')
    .addHelpText('after', EXIT_CODES)
    .exitOverride();
  addServe(program.commandsGroup('Run:'));
  addInspection(program.commandsGroup('Look at a running broker:'));
  addActions(program.commandsGroup('Change what it holds:'));
  addBridge(program.commandsGroup('Join two brokers:'));
  addStore(program.commandsGroup('Look after the store:'));
  addConfig(program.commandsGroup('Write a config:'));
  return program.commandsGroup('Help:').helpCommand(true);
}

function addServe(program: Command): void {
  program
    .command('serve')
    .description('run the broker')
    .option('--config <file>', 'YAML config (default: ./hoofbeat.yaml if it exists)')
    .option('--data <dir>', 'where messages are stored (default: ./data)')
    .option('--host <host>', 'address for the WebSocket and TCP ports (default: 127.0.0.1)')
    .option('--ws-port <n>', 'STOMP over WebSocket; 0 picks a free port (default: 61614)')
    .option('--tcp-port <n>', 'STOMP over TCP (default: 61613)')
    .option('--http-port <n>', 'demo, console, API and metrics; shared uses the WebSocket port (default: 8161)')
    .option('--workers <n>', 'more processes on this machine to take the clients (default: 0)')
    .option('--log-level <level>', 'debug, info, warn, error or silent (default: info)')
    .action(async (options) => (await import('./serve.ts')).serve(options));
}

function addInspection(program: Command): void {
  remoteCommand(program, 'status')
    .description('show its state, totals, memory and disk')
    .action(async (options) => (await import('./inspect.ts')).status(options));

  remoteCommand(program, 'brokers')
    .description('list the brokers that serve, the leader first')
    .action(async (options) => (await import('./brokers.ts')).listBrokers(options));

  remoteCommand(program, 'ls [search]')
    .description('list destinations, or those whose names contain some text')
    .option('--kind <kind>', 'queue, topic, dead-letter, subscription, inbox or temporary')
    .addOption(new Option('--sort <order>', 'depth puts the fullest first').choices(['name', 'depth']))
    .option('-n, --limit <n>', 'list at most this many', atLeast(1))
    .addHelpText('after', examples('hoofbeat ls orders', 'hoofbeat ls --sort depth -n 10'))
    .action(async (search, options) => (await import('./inspect.ts')).ls(search, options));

  withLimit(withFilter(remoteCommand(program, 'browse <queue>')))
    .description("show a queue's messages, consuming nothing")
    .addOption(
      new Option('--id <id>', 'show one message in full, with its failures').conflicts([
        'selector',
        'delayed',
        'origin',
        'subscription',
        'cause',
        'search',
      ]),
    )
    .addOption(new Option('--raw', "with --id: write only the body's bytes, to a file or a pipe").conflicts('json'))
    .addOption(new Option('--causes', 'count dead letters by origin and cause').conflicts('id'))
    .addHelpText(
      'after',
      examples(`hoofbeat browse /queue/orders -s "region = 'eu'"`, 'hoofbeat browse /queue/ActiveMQ.DLQ --causes'),
    )
    .action(async (queue, options) => (await import('./browse.ts')).browse(queue, options));

  withLimit(remoteCommand(program, 'find <text>'))
    .description("find messages wherever they wait, by id, a header's value, or name:value")
    .addHelpText('after', examples('hoofbeat find order-17', 'hoofbeat find correlation-id:order-17 --json'))
    .action(async (text, options) => (await import('./find.ts')).find(text, options));

  withLimit(remoteCommand(program, 'schedules [destination]'))
    .description('list scheduled messages, with when each is next due')
    .option('--key <key>', 'only those with this schedule-key')
    .addHelpText('after', examples("hoofbeat schedules '/queue/reports.>'", 'hoofbeat schedules --key reminder-17'))
    .action(async (destination, options) => (await import('./schedules.ts')).listSchedules(destination, options));

  remoteCommand(program, 'prepared')
    .description('list the transactions that wait for their decision, the oldest first')
    .option('-n, --limit <n>', 'list at most this many', atLeast(1))
    .action(async (options) => (await import('./prepared.ts')).listPrepared(options));

  remoteCommand(program, 'tail <destination>')
    .description('print messages as they arrive, consuming nothing unless asked')
    .option('-s, --selector <sql>', 'only messages that match this JMS selector')
    .option('-n, --limit <n>', 'stop after this many', atLeast(1))
    .option('--waiting <n>', 'on a queue, first show this many of those already there', atLeast(0), 10)
    .option('--headers', 'print the headers too')
    .option('--consume', 'on a queue, delete each message once it is printed')
    .addHelpText('after', examples("hoofbeat tail '/topic/news.>'", 'hoofbeat tail /queue/orders --consume --json'))
    .action(async (destination, options) => (await import('./tail.ts')).tail(destination, options));
}

function addActions(program: Command): void {
  remoteCommand(program, 'send <destination> [body]')
    .description('publish a message; with no body, read it from stdin')
    .option('-H, --header <name:value>', 'add a header; may be repeated', parseHeader)
    .option('-f, --file <file>', 'read the body from a file')
    .option('--lines', 'send each line as a message of its own')
    .addHelpText(
      'after',
      examples(
        'hoofbeat send /queue/orders \'{"id":7}\' -H priority:9',
        'hoofbeat send /queue/orders --lines < orders.jsonl',
      ),
    )
    .action(async (destination, body, options) => (await import('./send.ts')).send(destination, body, options));

  const bulkCommand = (nameAndArguments: string): Command =>
    withFilter(remoteCommand(program, nameAndArguments))
      .option('--id <id>', 'only this message; may be repeated', repeated)
      .option('--dry-run', 'only say how many it would take');

  bulkCommand('replay <queue>')
    .description('send dead letters back to where they came from')
    .addHelpText('after', examples('hoofbeat replay /queue/ActiveMQ.DLQ --origin /queue/orders'))
    .action(async (destination, options) =>
      (await import('./actions.ts')).bulkAction('replay', { destination }, options),
    );

  bulkCommand('move <queue> <to>')
    .description('move messages to another queue')
    .addHelpText('after', examples('hoofbeat move /queue/orders /queue/parked -s "version < 2"'))
    .action(async (destination, to, options) =>
      (await import('./actions.ts')).bulkAction('move', { destination, to }, options),
    );

  bulkCommand('purge <queue>')
    .description("delete a queue's messages")
    .option('-y, --yes', 'on a terminal, do not ask first')
    .addHelpText('after', examples('hoofbeat purge /queue/orders -s "test = TRUE"'))
    .action(async (destination, options) =>
      (await import('./actions.ts')).bulkAction('purge', { destination }, options),
    );

  bulkCommand('retry <queue>')
    .description('deliver the messages that wait for a retry now')
    .addHelpText('after', examples('hoofbeat retry /queue/orders', 'hoofbeat retry /queue/orders --id ID'))
    .action(async (destination, options) =>
      (await import('./actions.ts')).bulkAction('retry', { destination }, { ...options, delayed: true }),
    );

  remoteCommand(program, 'unschedule [destination] [key]')
    .description('cancel a schedule, by its key or its ID')
    .option('--visitor <name>', 'the visitor whose own key it is')
    .addOption(new Option('--id <id>', 'its ID, as "hoofbeat schedules" shows it').conflicts('visitor'))
    .addHelpText('after', examples('hoofbeat unschedule /queue/reminders reminder-17', 'hoofbeat unschedule --id 4711'))
    .action(async (destination, key, options) =>
      (await import('./schedules.ts')).unschedule(destination, key, options),
    );

  remoteCommand(program, 'decide')
    .description('commit or roll back a prepared transaction that its application has left')
    .argument('<id>', 'its ID, as "hoofbeat prepared" shows it')
    .addArgument(new Argument('<decision>', 'what its database did').choices(['commit', 'rollback']))
    .addHelpText('after', examples('hoofbeat decide 4711 rollback'))
    .action(async (id, decision, options) => (await import('./prepared.ts')).decide(id, decision, options));

  remoteCommand(program, 'pause <queue>')
    .description('stop delivering from a queue, which still takes messages in')
    .action(async (queue, options) => (await import('./actions.ts')).setPaused(queue, true, options));

  remoteCommand(program, 'resume <queue>')
    .description('deliver from a paused queue again')
    .action(async (queue, options) => (await import('./actions.ts')).setPaused(queue, false, options));
}

function addBridge(program: Command): void {
  const command = program
    .command('bridge')
    .description('move messages from one STOMP broker to another')
    .argument('<from>', 'a tcp://, tls://, ws:// or wss:// URL')
    .argument('<to>', 'the same')
    .argument('<destination...>', 'queues, topics or wildcards')
    .option('--until-empty', 'exit after 3 seconds with nothing received or unconfirmed')
    .option('--scheduled', "first move ActiveMQ's cron and delayed messages to Hoofbeat's scheduler")
    .option('--name <name>', "starts the names of its durable subscriptions (default: made from TO's address)")
    .option('-H, --header <name:value>', 'add a header to SUBSCRIBE, such as a selector; may be repeated', parseHeader)
    .option('--allow-empty', "move a Java program's messages that ActiveMQ shows with no body")
    .option('--connect-timeout <ms>', 'how long to try for the first connections', atLeast(1), 30_000)
    .option('--json', 'print the summary as JSON');
  for (const side of ['from', 'to']) {
    const name = side.toUpperCase();
    const options = [
      new Option(`--${side}-user <name>`, 'log in as this user').env(`HOOFBEAT_${name}_USER`),
      new Option(`--${side}-password <text>`, 'or a token; prefer the variable, as ps shows options').env(
        `HOOFBEAT_${name}_PASSWORD`,
      ),
      new Option(`--${side}-ca <file>`, 'trust the certificates in this PEM file'),
      new Option(`--${side}-vhost <name>`, "RabbitMQ's virtual host").default('/'),
    ];
    for (const option of options) command.addOption(option.helpGroup(`Connection to ${name}:`));
  }
  command
    .addHelpText('after', examples("hoofbeat bridge tcp://old:61613 tcp://new:61613 '/queue/>' --until-empty"))
    .action(async (from, to, names, options) => (await import('./bridge.ts')).bridge(from, to, names, options));
}

function addStore(program: Command): void {
  remoteCommand(program, 'backup <file>')
    .description("save a consistent copy of a running broker's store")
    .action(async (file, options) => (await import('./store-commands.ts')).backup(file, options));

  const storeCommand = (nameAndArguments: string): Command =>
    program
      .command(nameAndArguments)
      .option('--data <dir>', 'the data folder; beats the store that the config names')
      .option('--config <file>', 'YAML config (default: ./hoofbeat.yaml if it exists)')
      .option('--json', 'print JSON');

  storeCommand('restore <file>')
    .description('fill an empty store from a backup')
    .addHelpText('after', examples('hoofbeat restore monday.backup --data ./new-data'))
    .action(async (file, options) => (await import('./store-commands.ts')).restore(file, options));

  storeCommand('verify [backup]')
    .description('check a stopped store, or a backup, for damage')
    .option('--salvage <file>', 'write all that is sound in the store to a backup')
    .addHelpText(
      'after',
      examples('hoofbeat verify --data ./data --salvage rest.backup', 'hoofbeat verify monday.backup'),
    )
    .action(async (file, options) => (await import('./store-commands.ts')).verify(file, options));
}

function addConfig(program: Command): void {
  program
    .command('check-config [file]')
    .description('check a config as serve would, without starting')
    .option('--config <file>', 'the same as [file] (default: ./hoofbeat.yaml)')
    .action(async (file, { config }) => (await import('./config-commands.ts')).checkConfig(file ?? config));

  program
    .command('hash-password [password]')
    .description("print a user's passwordHash; with no password, ask for it or read stdin")
    .action(async (password) => (await import('./config-commands.ts')).printHash(password));

  program
    .command('import-activemq <file>')
    .description('print the YAML that does what an activemq.xml does')
    .addHelpText('after', examples('hoofbeat import-activemq conf/activemq.xml > hoofbeat.yaml'))
    .action(async (file) => (await import('./config-commands.ts')).printImport(file));
}

/** Adds what every command that talks to a running broker takes. */
function remoteCommand(program: Command, nameAndArguments: string): Command {
  const options = [
    new Option('--url <url>', "the broker's HTTP address").env('HOOFBEAT_URL').default('http://127.0.0.1:8161'),
    new Option('--user <name>', 'log in as this user').env('HOOFBEAT_USER'),
    new Option('--password <text>', 'prefer the variable, as ps shows options').env('HOOFBEAT_PASSWORD'),
    new Option('--token <jwt>', 'log in with a token instead').env('HOOFBEAT_TOKEN'),
  ];
  const command = program.command(nameAndArguments).option('--json', 'print JSON');
  for (const option of options) command.addOption(option.helpGroup('Connection:'));
  return command;
}

/** Adds the options that choose among a queue's messages. */
function withFilter(command: Command): Command {
  return command
    .option('-s, --selector <sql>', 'only messages that match this JMS selector')
    .option('--delayed', 'only messages that wait for a retry')
    .option('--origin <destination>', 'only dead letters from there')
    .option('--subscription <name>', 'only dead letters of this durable subscription')
    .option('--cause <text>', 'only dead letters with this cause, as browse --causes shows it')
    .option('--search <text>', 'only dead letters whose origin, subscription or cause contains this');
}

/** Adds the options of a list of messages. */
function withLimit(command: Command): Command {
  return command.option('-n, --limit <n>', 'show at most this many', atLeast(1), 100).option('--all', 'show them all');
}

function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function atLeast(min: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${min} or more.`);
  };
}

function parseHeader(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, value] = /^([^:=]+)[:=](.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('Write name:value.');
  return [...earlier, [name, value]];
}
