import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { StompError } from '../../src/runtime/errors.ts';
import { compileSelector } from '../../src/selectors/selector.ts';

const HEADERS = {
  n: '10',
  small: '9',
  price: '2.50',
  negative: '-3',
  id: '9007199254740993',
  blank: '',
  hex: '0x10',
  colour: 'red',
  owner: "it's",
  flag: 'true',
  off: 'FALSE',
  'content-type': 'text/plain',
  颜色: '红',
  in: 'box',
};

const selects = (text, headers = HEADERS) =>
  compileSelector(text).selects({ header: (name) => new Map(Object.entries(headers)).get(name) });

/** UNKNOWN is what neither a selector nor its negation selects. */
function truthOf(text) {
  if (selects(text)) return 'TRUE';
  return selects(`NOT (${text})`) ? 'FALSE' : 'UNKNOWN';
}

function refusal(text) {
  try {
    compileSelector(text);
  } catch (error) {
    expect(error).toBeInstanceOf(StompError);
    return error;
  }
}

const CASES = {
  TRUE: [
    'n > 5',
    'n > small',
    'n >= 10',
    'n <= 10',
    'n = 10.0',
    'n <> 9',
    '5 < n',
    "n = '10'",
    'price = 2.5',
    'negative = -3',
    'n = 0xA',
    'n = 012',
    'n = 10L',
    'n = 1e1',
    'n = 10.',
    'n = 10f',
    'price = .25E+1',
    '0x1F = 31',
    '0xFL = 15',
    'id = 9007199254740993',
    'id > 9007199254740992',
    'id IN (9007199254740993)',
    '-id = -9007199254740993',
    '2 + 3 * 4 = 14',
    '(2 + 3) * 4 = 20',
    'n - 3 - 2 = 5',
    'n / 4 = 2.5',
    'n % 3 = 1',
    'n + small = 19',
    '- -n = +10',
    'n-1=9',
    "colour = 'red'",
    "owner = 'it''s'",
    "blank = ''",
    'colour <> 5',
    '"content-type" LIKE \'text/%\'',
    "颜色 = '红'",
    '"in" = \'box\'',
    'flag',
    'flag = TRUE',
    'NOT off',
    'off = false',
    'flag <> FALSE',
    '(n > 5) = flag',
    'TRUE',
    'n BETWEEN 10 AND 10',
    'n NOT BETWEEN 1 AND 9',
    'n between small and small + 1 and flag',
    'n NOT BETWEEN gone AND 5',
    "colour IN ('blue', 'red')",
    "colour NOT IN ('blue')",
    'negative IN (1, -3)',
    "colour NOT LIKE 'b%'",
    'gone IS NULL',
    'blank IS NOT NULL',
    'gone + 1 IS NULL',
    'constructor IS NULL',
    'Colour IS NULL',
    'gone = 1 OR TRUE',
    'TRUE OR FALSE AND FALSE',
    'NOT n = 9',
    'n\t>\r\n5',
  ],
  FALSE: [
    'n < 5',
    "n = '10.0'",
    "colour = 'RED'",
    'colour > 5',
    'colour <= 5',
    'colour + 1 = 1',
    'blank = 0',
    'hex = 16',
    'id = 9007199254740992',
    'n = small',
    'gone IS NOT NULL',
    'gone = 1 AND FALSE',
    'NOT TRUE AND FALSE',
    "colour IN ('re')",
  ],
  UNKNOWN: [
    'gone',
    'gone = 1',
    "gone <> 'red'",
    'gone = gone',
    'n > gone',
    'gone * 0 = 0',
    '-gone < 0',
    'gone BETWEEN 1 AND 2',
    "gone IN ('a')",
    "gone NOT IN ('a')",
    "gone LIKE '%'",
    "gone NOT LIKE 'a'",
    'gone = 1 AND TRUE',
    'gone = 1 OR FALSE',
    'colour = TRUE',
  ],
};

describe.each(Object.entries(CASES))('%s', (truth, texts) => {
  test.each(texts)('%s', (text) => expect(truthOf(text)).toBe(truth));
});

test('a blank selector selects everything', () => {
  expect(selects(' ')).toBe(true);
});

test.each([
  ['JMSPriority > 6', { priority: '7' }],
  ['JMSPriority = 4', {}],
  ["JMSType = 'car'", { type: 'car' }],
  ["JMSType = 'car'", { JMSType: 'car' }],
  ["JMSCorrelationID = 'c1'", { 'correlation-id': 'c1' }],
  ['JMSTimestamp = 1700000000000', { timestamp: '1700000000000' }],
  ["JMSMessageID = 'm1'", { 'message-id': 'm1' }],
  ['JMSExpiration = 5', { expires: '5' }],
  ["JMSDeliveryMode = 'PERSISTENT'", { persistent: 'true' }],
  ["JMSDeliveryMode = 'NON_PERSISTENT'", {}],
  ['JMSRedelivered', { redelivered: 'true' }],
  ['JMSRedelivered = FALSE', {}],
  ['"JMSPriority" IS NULL', { priority: '7' }],
])('%s selects %j', (text, headers) => {
  expect(selects(text, headers)).toBe(true);
});

test.each([
  ['n >', /ends too soon at character 4, after "n >"/],
  ['n > 5 5', /character 7, near "5". Expected an operator/],
  ['n == 5', /character 4/],
  ['n != 5', /character 3.*Write <>/],
  ['a && b', /character 3.*Write AND/],
  ["colour = 'it''s", /character 10.*Close this text/],
  ['(n > 5', /Expected \)/],
  ['n + 1', /character 1.*Expected a condition/],
  ["n > '5'", /character 5.*Expected a number/],
  ["content-type = 'a'", /character 1.*hyphen in double quotes/],
  ["app.kind = 'a'", /character 4.*double quotes/],
  ['n = NULL', /character 5.*IS NULL/],
  ['n NOT 5', /character 7.*BETWEEN, IN or LIKE/],
  ['n IN ()', /character 7/],
  ["n IN ('a', 1)", /character 12/],
  ['n BETWEEN 1 OR 2', /character 13.*Expected AND/],
  ['n LIKE m', /character 8.*single quotes/],
  ["n LIKE 'a' ESCAPE 'ab'", /character 19.*one character/],
  ["n LIKE 'a!' ESCAPE '!'", /character 8.*ends with its ESCAPE/],
])('%s is refused', (text, message) => {
  expect(refusal(text)).toMatchObject({ code: 'bad-selector', message: expect.stringMatching(message) });
});

test.each([
  ['brackets', (depth) => `${'('.repeat(depth)}flag${')'.repeat(depth)}`],
  ['NOT', (depth) => `${'NOT '.repeat(depth)}flag`],
  ['signs', (depth) => `${'-'.repeat(depth)}n = 10`],
])('%s nest 64 deep and no deeper', (_, nested) => {
  expect(selects(nested(64))).toBe(true);
  expect(refusal(nested(65)).code).toBe('selector-too-large');
  expect(refusal(nested(50_000)).code).toBe('selector-too-large');
});

test('long flat chains need no stack', () => {
  expect(selects(`${'(FALSE) OR '.repeat(50_000)}flag`)).toBe(true);
  expect(selects(`${'TRUE AND '.repeat(50_000)}flag`)).toBe(true);
  expect(selects(`${'1+'.repeat(50_000)}n = 50010`)).toBe(true);
});

test('any text either compiles and runs, or is refused on one short line', () => {
  const words =
    "n gone ( ) , ' \" 'a%' 1 09 0x 1e999 . - * = <> < AND OR NOT IS NULL IN LIKE ESCAPE BETWEEN TRUE \n \0".split(' ');
  const word = fc.oneof(
    { arbitrary: fc.constantFrom(...words, '\x01'.repeat(90)), weight: 9 },
    fc.string({ unit: 'binary' }),
  );
  const seen = { refused: 0, compiled: 0 };
  const outcome = (parts) => {
    const error = refusal(parts.join(' '));
    // Blank text compiles too, and would prove nothing.
    if (parts.join('').trim()) seen[error ? 'refused' : 'compiled']++;
    if (error) expect(error.message).toMatch(/^[^\r\n\0]{1,299}$/);
    else expect(selects(parts.join(' '))).toBeTypeOf('boolean');
  };
  fc.assert(fc.property(fc.array(word, { maxLength: 7 }), outcome), { seed: 1, numRuns: 3000 });
  expect(seen.refused).toBeGreaterThan(1000);
  expect(seen.compiled).toBeGreaterThan(20);
});
