import { compileLike } from './like.ts';
import {
  ARITHMETIC,
  type ArithmeticStep,
  type Condition,
  calculate,
  compare,
  type Equality,
  equalitiesOf,
  headerTerm,
  join,
  mapped,
  type Numeric,
  not,
  numberInSelector,
  type Reader,
  type Term,
  type Type,
  type Value,
} from './terms.ts';
import { Tokens } from './tokens.ts';

const MAX_DEPTH = 64;
const TYPES = ['text', 'number', 'condition'] as const;
const SIGNS = {
  order: ['<', '<=', '>', '>='],
  equality: ['=', '<>'],
  sum: ['+', '-'],
  product: ['*', '/', '%'],
} as const;
const WANTED: Record<Type, string> = {
  text: 'Expected a header or text. Put a header name with a hyphen in double quotes',
  number: 'Expected a number or a header. Text and TRUE or FALSE are compared only with = and <>',
  condition: "Expected a condition, such as colour = 'red'",
};

interface Test {
  condition: Condition;
  equalities?: Equality[];
}

/** Recursive descent, with a method for each level of precedence from the loosest down. It builds closures as it goes. */
export class Parser {
  private readonly tokens: Tokens;
  private readonly headers = new Map<string, Term>();
  private depth = 0;
  private searches = 0;

  constructor(text: string) {
    this.tokens = new Tokens(text);
  }

  parse(): Term & { condition: Condition; compiledBytes: number; searches: number } {
    const term = this.disjunction();
    const { kind, at } = this.tokens.next;
    if (kind !== 'end') throw this.tokens.syntaxError(at, 'Expected an operator, AND, OR or the end');
    const { searches, tokens } = this;
    return { ...term, condition: this.use(term, 'condition'), compiledBytes: tokens.compiledBytes, searches };
  }

  private disjunction(): Term {
    return this.logic('OR', this.conjunction);
  }

  private conjunction(): Term {
    return this.logic('AND', this.negation);
  }

  private logic(sign: 'AND' | 'OR', operand: (this: Parser) => Term): Term {
    const first = operand.call(this);
    if (!this.tokens.accept(sign)) return first;
    const terms = [first];
    do terms.push(operand.call(this));
    while (this.tokens.accept(sign));
    const conditions = terms.map((term) => this.use(term, 'condition'));
    const equalities = sign === 'AND' ? terms.flatMap((term) => term.equalities ?? []) : [];
    return { at: first.at, condition: join(sign, conditions), equalities };
  }

  private negation(): Term {
    const { at } = this.tokens.next;
    if (!this.tokens.accept('NOT')) return this.predicate();
    const operand = this.nested(at, this.negation);
    return { at, condition: not(this.use(operand, 'condition')) };
  }

  private predicate(): Term {
    const left = this.sum();
    const test = this.comparison(left) ?? this.nullTest(left) ?? this.negatedTest(left) ?? this.test(left);
    return test ? { at: left.at, condition: test.condition, equalities: test.equalities } : left;
  }

  private comparison(left: Term): Test | undefined {
    const order = this.tokens.acceptAny(SIGNS.order);
    if (order) return { condition: compare(this.use(left, 'number'), order, this.use(this.sum(), 'number')) };
    const sign = this.tokens.acceptAny(SIGNS.equality);
    if (!sign) return undefined;
    const right = this.sum();
    const type = TYPES.find((shared) => left[shared] && right[shared]);
    const equalities =
      sign === '=' ? [...equalitiesOf(left, [right.literal]), ...equalitiesOf(right, [left.literal])] : [];
    if (type) return { condition: compare(this.use(left, type), sign, this.use(right, type)), equalities };
    throw this.tokens.syntaxError(
      left.at,
      'The two sides differ in type. Put a header name with a hyphen in double quotes',
    );
  }

  private nullTest(left: Term): Test | undefined {
    if (!this.tokens.accept('IS')) return undefined;
    const wantsNull = !this.tokens.accept('NOT');
    this.tokens.expect('NULL');
    const read: Reader<Value> = left.text ?? left.number ?? this.use(left, 'condition');
    return { condition: (fields) => (read(fields) === undefined) === wantsNull };
  }

  private negatedTest(left: Term): Test | undefined {
    if (!this.tokens.accept('NOT')) return undefined;
    const test = this.test(left);
    if (!test) throw this.tokens.syntaxError(this.tokens.next.at, 'Expected BETWEEN, IN or LIKE');
    return { condition: not(test.condition) };
  }

  private test(left: Term): Test | undefined {
    if (this.tokens.accept('BETWEEN')) return { condition: this.between(this.use(left, 'number')) };
    if (this.tokens.accept('LIKE')) return { condition: this.like(this.use(left, 'text')) };
    return this.tokens.accept('IN') ? this.inList(left) : undefined;
  }

  private between(value: Reader<Numeric>): Condition {
    const low = this.use(this.sum(), 'number');
    this.tokens.expect('AND');
    return join('AND', [compare(value, '>=', low), compare(value, '<=', this.use(this.sum(), 'number'))]);
  }

  private like(value: Reader<string>): Condition {
    const { at } = this.tokens.next;
    const pattern = this.text();
    const escapeMark = this.tokens.accept('ESCAPE') ? this.character() : undefined;
    const like = compileLike(pattern, escapeMark);
    if (!like) throw this.tokens.syntaxError(at, 'The pattern ends with its ESCAPE character. Write that one twice');
    this.searches += like.searches;
    return mapped(value, like.matches);
  }

  /** JMS has only lists of text; lists of numbers are what anyone who knows SQL tries next. */
  private inList(left: Term): Test {
    this.tokens.expect('(');
    const type = this.tokens.next.kind === 'text' ? 'text' : 'number';
    const members = new Set<string | Numeric>();
    do members.add(type === 'text' ? this.text() : this.signedNumber());
    while (this.tokens.accept(','));
    this.tokens.expect(')');
    const condition = mapped<string | Numeric, boolean>(this.use(left, type), (value) => members.has(value));
    return { condition, equalities: equalitiesOf(left, [...members]) };
  }

  private sum(): Term {
    return this.arithmetic(SIGNS.sum, this.product);
  }

  private product(): Term {
    return this.arithmetic(SIGNS.product, this.signed);
  }

  private arithmetic(signs: readonly (keyof typeof ARITHMETIC)[], operand: (this: Parser) => Term): Term {
    const first = operand.call(this);
    const steps: ArithmeticStep[] = [];
    for (let sign = this.tokens.acceptAny(signs); sign; sign = this.tokens.acceptAny(signs)) {
      steps.push({ apply: ARITHMETIC[sign], operand: this.use(operand.call(this), 'number') });
    }
    return steps.length === 0 ? first : { at: first.at, number: calculate(this.use(first, 'number'), steps) };
  }

  private signed(): Term {
    const { at } = this.tokens.next;
    const sign = this.tokens.acceptAny(SIGNS.sum);
    if (!sign) return this.primary();
    const operand = this.nested(at, this.signed);
    const number = this.use(operand, 'number');
    return { at, number: sign === '+' ? number : mapped(number, (value) => -value) };
  }

  private primary(): Term {
    const { kind, value, at } = this.tokens.take();
    if (kind === 'name' || kind === 'quoted-name') return this.header(at, value, kind === 'quoted-name');
    if (kind === 'text') return { at, text: constant(value), literal: value };
    const literal = kind === 'number' ? numberInSelector(value) : undefined;
    if (literal !== undefined) return { at, number: constant(literal), literal };
    if (value === 'TRUE' || value === 'FALSE') return { at, condition: constant(value === 'TRUE') };
    if (value === 'NULL') throw this.tokens.syntaxError(at, 'Test for NULL with IS NULL or IS NOT NULL');
    if (value !== '(') throw this.tokens.syntaxError(at, "Expected a header's name, a number or 'text'");
    const inner = this.nested(at, this.disjunction);
    this.tokens.expect(')');
    return inner;
  }

  /** A long selector names a few headers many times. Those share their readers, which is quicker to build and to run. */
  private header(at: number, name: string, isQuoted: boolean): Term {
    const key = isQuoted ? `"${name}"` : name;
    const known = this.headers.get(key);
    if (known) return { ...known, at };
    const term = headerTerm(at, name, isQuoted);
    this.headers.set(key, term);
    return term;
  }

  private text(): string {
    const { kind, value, at } = this.tokens.take();
    if (kind !== 'text') throw this.tokens.syntaxError(at, 'Expected text in single quotes');
    return value;
  }

  private character(): string {
    const { at } = this.tokens.next;
    const text = this.text();
    if ([...text].length !== 1) throw this.tokens.syntaxError(at, 'ESCAPE takes exactly one character');
    return text;
  }

  private signedNumber(): Numeric {
    const sign = this.tokens.acceptAny(SIGNS.sum);
    const { kind, value, at } = this.tokens.take();
    if (kind !== 'number')
      throw this.tokens.syntaxError(at, 'Expected a list of numbers, or one of text in single quotes');
    return sign === '-' ? -numberInSelector(value) : numberInSelector(value);
  }

  private nested(at: number, parse: (this: Parser) => Term): Term {
    if (++this.depth > MAX_DEPTH) {
      throw this.tokens.syntaxError(at, `It is nested over ${MAX_DEPTH} deep. Write it flatter`, 'selector-too-large');
    }
    const term = parse.call(this);
    this.depth--;
    return term;
  }

  private use<Wanted extends Type>(term: Term, type: Wanted): NonNullable<Term[Wanted]> {
    const reader = term[type];
    if (!reader) throw this.tokens.syntaxError(term.at, WANTED[type]);
    return reader;
  }
}

function constant<Constant>(value: Constant): Reader<Constant> {
  return () => value;
}
