import { type Command, InvalidArgumentError, Option } from 'commander';

/** Adds what every command that talks to a running broker takes. */
export function remoteCommand(program: Command, nameAndArguments: string): Command {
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

export interface FilterOptions {
  selector?: string;
  origin?: string;
  cause?: string;
}

/** Adds the options that choose among a queue's messages. */
export function withFilter(command: Command): Command {
  return command
    .option('-s, --selector <sql>', 'only messages that match this JMS selector')
    .option('--origin <destination>', 'only dead letters from there')
    .option('--cause <text>', 'only dead letters with exactly this cause');
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function atLeast(least: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
  };
}

export function header(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, value] = /^([^:=]+)[:=](.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('Write name:value.');
  return [...earlier, [name, value]];
}
