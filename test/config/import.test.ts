import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { DEFAULT_POLICY, DEFAULT_SETTINGS } from '../../src/config/settings.ts';
import { refusal } from './files.ts';
import { imported, within } from './xml.ts';

const SHOP = readFileSync('test/fixtures/config/activemq.xml', 'utf8');

const withPlugins = (...plugins) => imported(within('broker plugins', plugins.join('')), { SHOP_PASSWORD: 'from env' });
const withEntries = (entries) => imported(within('broker destinationPolicy policyMap policyEntries', entries));
const withConnectors = (...uris) =>
  imported(within('broker transportConnectors', uris.map((uri) => `<transportConnector uri="${uri}"/>`).join('')));

describe('a whole file', () => {
  test('keeps its policies, of which only one applies to each name', async () => {
    const { policyFor } = await imported(SHOP);
    expect(policyFor('/queue/other')).toMatchObject({
      deadLetter: { strategy: 'individual', queuePrefix: 'DLQ.', processNonPersistent: true },
      redelivery: { maximumRedeliveries: 4, redeliveryDelay: 5000 },
      idleExpiry: 0,
    });
    expect(policyFor('/queue/orders.eu').redelivery).toEqual({
      ...DEFAULT_POLICY.redelivery,
      maximumRedeliveries: 2,
      useExponentialBackOff: true,
      backOffMultiplier: 1.5,
      maximumRedeliveryDelay: 60_000,
      useCollisionAvoidance: true,
      collisionAvoidanceFactor: 0.2,
    });
    for (const name of ['orders', '订单']) {
      expect(policyFor(name).deadLetter).toMatchObject({
        strategy: 'shared',
        queue: 'ActiveMQ.DLQ',
        processNonPersistent: false,
      });
    }
    expect(policyFor('mail').deadLetter).toMatchObject({
      queue: 'undeliverable',
      processExpired: false,
      expiration: 300_000,
    });
    expect(policyFor('/topic/prices.eu')).toMatchObject({
      deadLetter: { strategy: 'discard' },
      history: { messages: 10 },
      idleExpiry: 86_400_000,
    });
  });

  test('keeps its connectors, users, rules and discards', async () => {
    expect((await imported(SHOP)).settings).toMatchObject({
      host: '0.0.0.0',
      tcp: { port: 1613 },
      ws: { port: 80 },
      limits: { maxConnections: 1000, maxFrameBytes: 1_048_576 },
      discardDeadLetters: { dropAll: false, dropOnly: ['scratch\\..*', 'test.[0-9]{3}'], reportInterval: 50 },
      auth: {
        users: [
          { name: 'root', password: '0123', groups: ['admins'] },
          { name: 'shop', password: 'p&ss: #ä', groups: ['services', 'readers'] },
        ],
        rules: [
          { match: '/queue/orders.>', read: ['services'], write: ['services'] },
          { match: '/topic/prices.*', read: ['readers'], write: [] },
          { match: '/queue/>', read: ['admins'], write: ['admins'] },
          { match: '/topic/>', read: ['admins'], write: ['admins'] },
        ],
      },
    });
  });

  test('lists the rest by line, in the YAML too', async () => {
    const { yaml, notCarried } = await imported(SHOP);
    expect(notCarried).toEqual([
      expect.stringMatching(/^line 13: <policyEntry> queuePrefetch="1"/),
      expect.stringMatching(/^line 60: <transportConnector> "tcp:\/\/0.0.0.0:61616" is left out/),
    ]);
    for (const note of notCarried) expect(yaml).toContain(`# - ${note}\n`);
  });

  test.each([
    ['a byte-order mark and CRLF', `\uFEFF${SHOP.replaceAll('\n', '\r\n')}`],
    ['namespace prefixes', SHOP.replace(/<(\/?)(?=\w)/g, '<$1amq:')],
    ['single quotes', SHOP.replaceAll('"', "'")],
    ['a DOCTYPE', SHOP.replace('?>', '?><!DOCTYPE beans PUBLIC "-//SPRING//DTD BEAN//EN" "beans.dtd">')],
    ['markup in comments', SHOP.replace('<plugins>', '<plugins><!-- <!ENTITY a "b"> <x y="注释"> -->')],
  ])('may have %s', async (_, xml) => {
    expect((await imported(xml)).yaml).toBe((await imported(SHOP)).yaml);
  });
});

test('of two STOMP connectors, the one on the usual port is kept', async () => {
  const { settings, notes } = await withConnectors('stomp://localhost:61612', 'stomp+nio://localhost:61613');
  expect(settings.tcp.port).toBe(61613);
  expect(notes).toContain('"stomp://localhost:61612" is left out');
});

test('a WebSocket listener that is left off says who needs it', async () => {
  expect((await withConnectors('stomp://localhost:61613')).yaml).toContain('ws:\n  port: false # web pages');
  expect((await withConnectors('ws://localhost:61614')).yaml).not.toContain('# web pages');
});

test('a bare <broker/> gives the defaults', async () => {
  expect(await imported('<broker/>')).toMatchObject({ settings: DEFAULT_SETTINGS, notCarried: [] });
});

test.each([
  ['<broker>\n<plugins>\n</broker>', 'a.xml:3: this is not valid XML'],
  ['', 'a.xml:1: this is not valid XML'],
  ['<configuration><core/></configuration>', 'a.xml has no <broker>'],
  ['<!DOCTYPE broker [\n<!ENTITY a SYSTEM "other.xml">]><broker>&a;</broker>', 'a.xml:2: entities are not expanded'],
  [
    '\n<broker offlineDurableSubscriberTimeout="1d"/>',
    'a.xml:2: <broker> offlineDurableSubscriberTimeout="1d" must be a whole',
  ],
  [`<broker>${'<a>'.repeat(20_000)}${'</a>'.repeat(20_000)}</broker>`, 'a.xml: this XML cannot be read'],
])('bad file %# is refused', async (xml, message) => {
  expect(await refusal(imported(xml))).toContain(message);
});

test("text from the file cannot leave the YAML's comments", async () => {
  const { settings, notes } = await imported('<broker brokerName="a&#10;host: 0.0.0.0\u009b" sslPassword="7355608"/>');
  expect(settings).toEqual(DEFAULT_SETTINGS);
  expect(notes).not.toMatch(/\u009b|7355608/);
});

test.each([
  [`<policyEntry queue="\${app}.>"/>`, /has a placeholder/],
  ['<policyEntry queue="a*"/>', /wildcard inside a segment/],
  ['<policyEntry tempQueue=">"/>', /names no queue or topic/],
  ['<policyEntry queue="a"/><policyEntry queue="a"/>', /may have chosen "a" on line 1, by chance/],
  [
    `<policyEntry queue=">">${within('deadLetterStrategy', '<individualDeadLetterStrategy queuePrefix="" queueSuffix=".DLQ"/>')}</policyEntry>`,
    /queuePrefix="" is replaced by ActiveMQ.DLQ.Queue..*\n.*queueSuffix/,
  ],
])('%s is listed', async (entries, note) => {
  expect((await withEntries(entries)).notes).toMatch(note);
});

describe('plugins', () => {
  const retrying = (attributes, policy) =>
    withPlugins(
      `<redeliveryPlugin ${attributes}>${within('redeliveryPolicyMap redeliveryPolicyMap redeliveryPolicyEntries', `<redeliveryPolicy queue="a" ${policy}/>`)}</redeliveryPlugin>`,
    );

  test.each([
    ['', 'shared', 'shared'],
    ['sendToDlqIfMaxRetriesExceeded="false"', 'discard', 'shared'],
    ['fallbackToDeadLetter="false"', 'shared', 'discard'],
  ])('redeliveryPlugin %s retries only what it names', async (attributes, named, other) => {
    const { policyFor } = await retrying(attributes, '');
    expect(policyFor('a')).toMatchObject({ redelivery: { maximumRedeliveries: 6 }, deadLetter: { strategy: named } });
    expect(policyFor('b')).toMatchObject({ redelivery: { maximumRedeliveries: 0 }, deadLetter: { strategy: other } });
  });

  test.each([
    ['useExponentialBackOff="true" backOffMultiplier="0.5"', { useExponentialBackOff: false }],
    ['redeliveryDelay="5000" maximumRedeliveryDelay="2000"', { maximumRedeliveryDelay: 5000 }],
    ['maximumRedeliveryDelay="9223372036854775807"', { maximumRedeliveryDelay: Number.MAX_SAFE_INTEGER }],
  ])('%s waits as it did', async (policy, redelivery) => {
    expect((await retrying('', policy)).policyFor('a').redelivery).toMatchObject(redelivery);
  });

  test('the discarding plugin drops all unless told not to', async () => {
    const { settings, notes } = await withPlugins('<discardingDLQBrokerPlugin dropOnly="a \\Qb\\E (?i)c"/>');
    expect(settings.discardDeadLetters).toMatchObject({ dropAll: true, dropOnly: ['a'] });
    expect(notes).toMatch(/Qb.*\n.*\(\?i\)c.*\n.*dropOnly has no effect/);
  });
});

describe('security', () => {
  const logins = (users, attributes = '') =>
    `<simpleAuthenticationPlugin ${attributes}><users>${users.map((user) => `<authenticationUser ${user}/>`).join('')}</users></simpleAuthenticationPlugin>`;
  const rights = (entry) =>
    within('authorizationPlugin map authorizationMap authorizationEntries', `<authorizationEntry ${entry}/>`);
  const ANN = 'username="ann" password="p" groups="admins,everyone,guests"';

  test('with logins alone, whoever logs in may use every destination', async () => {
    expect((await withPlugins(logins([ANN]))).settings.auth.rules).toEqual([
      { match: '/queue/>', read: ['everyone'], write: ['everyone'] },
      { match: '/topic/>', read: ['everyone'], write: ['everyone'] },
    ]);
  });

  test('a group does not gain rights by its name', async () => {
    const { settings } = await withPlugins(logins([ANN]), rights('queue="a" read="admins,anonymous" write="everyone"'));
    expect(settings.auth).toMatchObject({
      users: [{ groups: ['activemq-admins', 'activemq-everyone', 'guests'] }],
      rules: [{ read: ['activemq-admins', 'activemq-anonymous'], write: ['activemq-everyone'] }],
    });
  });

  test('anonymous clients keep the rights of their group', async () => {
    const open = logins([ANN], 'anonymousAccessAllowed="true" anonymousGroup="guests"');
    expect((await withPlugins(open, rights('topic="a" read="*" write="guests"'))).settings.auth).toMatchObject({
      anonymous: true,
      rules: [{ read: ['everyone', 'anonymous'], write: ['guests', 'anonymous'] }],
    });
  });

  test('a plugin that cannot be read never opens the broker', async () => {
    const jaas = await withPlugins('<jaasAuthenticationPlugin configuration="activemq"/>');
    expect(jaas.settings.auth).toMatchObject({ users: [], anonymous: false });
    const custom = await withPlugins(logins([ANN]), '<bean class="shop.AuthorizationByLdap"/>');
    expect(custom.settings.auth.rules).toEqual([]);
    expect(custom.notes).toContain('shop.AuthorizationByLdap');
  });

  test.each([
    [`\${SHOP_PASSWORD}`, 'from env'],
    [`a\${b`, `a\${b`],
    [' &amp;lt; ', ' &lt; '],
    [`\${shop.password}`, undefined],
    ['ENC(c2VjcmV0)', undefined],
    ['', undefined],
  ])('the password %j becomes %j', async (written, password) => {
    const { settings, notes } = await withPlugins(logins([`username="ann" password="${written}"`]));
    expect(settings.auth.users[0].password).toBe(password);
    expect(notes.includes('"ann" is locked')).toBe(password === undefined);
  });
});

describe('connectors', () => {
  test('with no auth, stay on loopback', async () => {
    const { settings, notes } = await withConnectors('auto://0.0.0.0:1', 'stomp://0.0.0.0:2', 'stomp://0.0.0.0:3');
    expect(settings).toMatchObject({ host: '127.0.0.1', tcp: { port: 2 }, ws: { port: false } });
    expect(notes).toMatch(/:1" is left out.*\n.*:3" is left out.*\n.*does not listen on 0.0.0.0/);
  });

  test('that had TLS do not serve in the clear', async () => {
    const { settings, notes } = await withConnectors(
      'stomp+nio+ssl://0.0.0.0:1',
      'ws://[::1]:2?allowLinkStealing=true',
    );
    expect(settings).toMatchObject({ host: '::1', tcp: { port: false }, ws: { port: 2 } });
    expect(notes).toMatch(/tcp.tls.*\n.*allowLinkStealing/);
  });
});
