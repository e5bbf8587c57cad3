import { expect, test } from 'vitest';
import { loadYaml, refusal } from './files.ts';

const entry = (lines) => `destinations:\n  - match: /queue/a\n    ${lines}`;
const user = (fields) => `auth:\n  users:\n    - { name: ann, ${fields} }`;

test.each([
  [
    entry('redelivery:\n      maxRedeliveries: 2'),
    '4: destinations[0].redelivery.maxRedeliveries is not a setting. Did you mean maximumRedeliveries?',
  ],
  [
    entry('maximumRedeliveries: 2'),
    '3: destinations[0].maximumRedeliveries is not a setting. It belongs at destinations > redelivery > maximumRedeliveries.',
  ],
  ['destinations:\n  - mach: a', '2: destinations[0].mach is not a setting. Did you mean match?'],
  ['\nws:\n  backlog: 5', '3: ws.backlog is not a setting. The settings here are port, tls.'],
  ['ws.port: 5', '1: ws.port is not a setting. It belongs at ws > port.'],
  ['__proto__: { data: x }', '1: __proto__ is not a setting'],
  ['destinations:\n\n  - ackTimeout: 1', '3: destinations[0].match is missing'],
  ['destinations:\n  match: a', '1: destinations must be a list'],
  ['- a', '1: the config must hold "key: value" pairs'],
  ['ws: 61614', '1: ws must hold "key: value" pairs, such as port.'],
  ['auth:\n#  anonymous: true', '1: auth has no value'],
  ['auth: {}', '1: auth lets no one in'],
  ['tcp: { port: 65536 }', '1: tcp.port must be a port from 0 to 65535'],
  ['tcp: { port: true }', '1: tcp.port must be a port from 0 to 65535'],
  ['host: http://a', '1: host must be an IP address'],
  ['logLevel: trace', '1: logLevel must be one of debug, info'],
  ['limits: { maxFrameBytes: 16MB }', '1: limits.maxFrameBytes must be a whole number of bytes'],
  [
    'limits: { connectTimeout: 3000000000 }',
    '1: limits.connectTimeout must be a whole number of milliseconds, from 1 to',
  ],
  [entry('ackTimeout: -1'), '3: destinations[0].ackTimeout must be a whole number of milliseconds, 0 or more'],
  [entry('ackTimeout: 1.5'), '3: destinations[0].ackTimeout must be a whole number'],
  [entry('redelivery: { useExponentialBackOff: yes }'), 'useExponentialBackOff must be true or false'],
  [entry('redelivery: { collisionAvoidanceFactor: 15 }'), 'collisionAvoidanceFactor must be a number from 0 to 1'],
  [entry('redelivery: { backOffMultiplier: .inf }'), 'backOffMultiplier must be a number, 1 or more'],
  [entry("deadLetter: { queue: 'a,b' }"), '3: destinations[0].deadLetter.queue must have no wildcards'],
  [entry("deadLetter: { queuePrefix: 'DLQ.*.' }"), 'queuePrefix must have no wildcards'],
  [entry('deadLetter: { queue: /topic/dead }'), 'queue must be a bare name'],
  [entry("deadLetter: { topicPrefix: '' }"), 'topicPrefix is empty'],
  [
    'destinations:\n  - match: /queue/>.a',
    '2: destinations[0].match is not a pattern. The destination "/queue/>.a" has segments after',
  ],
  ['destinations:\n  - match: /queue/orders*', '2: destinations[0].match has a wildcard inside a segment'],
  ['destinations:\n  - match: /temp-queue/>', '2: destinations[0].match names temporary destinations'],
  [
    "discardDeadLetters:\n  dropOnly: [a, '(b']",
    '2: discardDeadLetters.dropOnly has "(b", which is not a regular expression',
  ],
  ['allowedOrigins:\n  - https://a.example\n  - https://b.example/app', '3: allowedOrigins[1] must be an origin'],
  ["allowedOrigins: ['*']", '1: allowedOrigins[0] must be an origin'],
  [user('groups: []'), '3: auth.users[0] must have exactly one of password, passwordHash'],
  [`${user('password: a')}\n    - { name: ann, password: b }`, '4: auth.users[1].name repeats "ann"'],
  ['auth:\n  jwt: { issuer: me }', '2: auth.jwt must have exactly one of secret, publicKey, jwksUrl'],
  ['auth:\n  jwt: { jwksUrl: keys.example }', '2: auth.jwt.jwksUrl must be an https://'],
  [
    "auth:\n  jwt: { jwksUrl: 'https://keys.example', audience: a, algorithms: [HS256] }",
    '2: auth.jwt.algorithms has HS256',
  ],
  ["auth:\n  jwt: { jwksUrl: 'https://keys.example' }", '2: auth.jwt has jwksUrl and no audience'],
  [
    'auth:\n  jwt: { publicKey: k, adminGroups: [everyone] }',
    '2: auth.jwt.adminGroups[0] is a group that no token can claim',
  ],
  ['auth:\n  jwt: { publicKey: k, groupsClaim: [] }', '2: auth.jwt.groupsClaim is empty'],
  [
    'auth:\n  anonymous: true\n  quotas:\n    - { group: a, framesPerSecond: 0 }',
    '4: auth.quotas[0].framesPerSecond is 0',
  ],
  [
    'auth:\n  anonymous: true\n  quotas:\n    - { group: a, bytesPerSecond: 0 }',
    '4: auth.quotas[0].bytesPerSecond is 0',
  ],
  ['auth:\n  anonymous: true\n  quotas:\n    - { group: a, schedules: -2 }', '4: auth.quotas[0].schedules must be'],
  ['auth:\n  anonymous: true\n  quotas:\n    - { connections: 2 }', '4: auth.quotas[0].group is missing'],
  ['ws:\n  tls:\n    cert: gone.pem\n    key: gone.pem', '3: ws.tls.cert cannot be read: there is no such file'],
  ['ws:\n  tls: { cert: c.yaml, key: c.yaml }', '2: ws.tls.cert names a file that is not PEM'],
  ['ws:\n  tls: { cert: c.yaml, key: c.yaml } # -----BEGIN', '2: ws.tls cannot be used'],
  [`\ndata: \${GONE}`, '2: data needs the environment variable GONE, which is not set'],
  [`data: \${DIR:-data}`, `1: data has a \${ that is not of the form \${NAME}`],
  ['ws:\n\tport: 1', '2: this is not valid YAML. Indent with spaces'],
  ['ws:\n  port:\u00A01', '2: this is not valid YAML. This line has a no-break or full-width space'],
  ['ws:\n\u3000port: 1', '2: this is not valid YAML. This line has a no-break or full-width space'],
  ['\ndata\uFF1Aa', '2: this is not valid YAML. This line has a full-width colon'],
  ['```yaml\ndata: a\n```', "1: this is not valid YAML. Remove Markdown's"],
  ['data: a\ndata: b', '2: this is not valid YAML. This key is given twice'],
  ['data: a\n---\ndata: b', '2: this is not valid YAML. A second document'],
  ['data: "C:\\hoofbeat"', "1: this is not valid YAML. Put a value that holds a backslash in 'single quotes'"],
  ['ws: &a { tls: *a }', '1: this is not valid YAML. No finished &anchor'],
  [Buffer.from('# a\ndata: caf\xe9', 'latin1'), '2: this is not UTF-8 text'],
  [Buffer.from('data: a', 'utf16le'), '1: this is not UTF-8 text'],
])('%j is refused', async (yaml, message) => {
  const shown = await refusal(loadYaml(yaml));
  expect(shown).toMatch(/^c\.yaml:\d+: /);
  expect(shown).toContain(message);
});

test('aliases cannot multiply without limit', async () => {
  const levels = Array.from({ length: 12 }, (_, n) => `l${n + 1}: &l${n + 1} [${Array(9).fill(`*l${n}`)}]`);
  expect(await refusal(loadYaml(['l0: &l0 [a]', ...levels].join('\n')))).toContain('aliases cannot be expanded');
});

test.each([
  user('password: 7355608'),
  user('password:7355608'),
  user('password 7355608'),
  user('password: a,x7355608'),
  user('password: *7355608'),
  user('password: !7355608 '),
  user('password: "\\q7355608"'),
  user("password: 'a' 7355608"),
  user(`password: '\${7355608'`),
  user('pasword: x7355608'),
  user('passwordHash: x7355608'),
  'auth: { jwt: { secret: x7355608 } }',
  'auth: { jwt: { publicKey: x7355608 } }',
  'store: { postgres: "mysql://ann:7355608@db" }',
])('the refusal of %j keeps the secret', async (yaml) => {
  expect(await refusal(loadYaml(yaml))).not.toContain('7355608');
});
