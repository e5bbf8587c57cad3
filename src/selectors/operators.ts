import type { Numeric } from './numbers.ts';
import { type Condition, mapped, type Reader } from './terms.ts';

export type Value = string | Numeric | boolean;

export const COMPARISONS = {
  '=': equal,
  '<>': (left: Value, right: Value): boolean => !equal(left, right),
  '<': (left: Value, right: Value): boolean => left < right,
  '<=': (left: Value, right: Value): boolean => left <= right,
  '>': (left: Value, right: Value): boolean => left > right,
  '>=': (left: Value, right: Value): boolean => left >= right,
};

export const ARITHMETIC = {
  '+': (left: number, right: number): number => left + right,
  '-': (left: number, right: number): number => left - right,
  '*': (left: number, right: number): number => left * right,
  '/': (left: number, right: number): number => left / right,
  '%': (left: number, right: number): number => left % right,
};

export interface Step {
  apply: (left: number, right: number) => number;
  operand: Reader<Numeric>;
}

function equal(left: Value, right: Value): boolean {
  // biome-ignore lint/suspicious/noDoubleEquals: both sides have one type, but a number may meet a bigint
  return left == right;
}

export function compare(left: Reader<Value>, sign: keyof typeof COMPARISONS, right: Reader<Value>): Condition {
  const holds = COMPARISONS[sign];
  return (fields) => {
    const one = left(fields);
    if (one === undefined) return undefined;
    const other = right(fields);
    return other === undefined ? undefined : holds(one, other);
  };
}

export function not(condition: Condition): Condition {
  return mapped(condition, (truth) => !truth);
}

/** Chains are loops, not nested closures, so that their length costs no stack. */
export function join(sign: 'AND' | 'OR', conditions: Condition[]): Condition {
  const decisive = sign === 'OR';
  return (fields) => {
    let result: boolean | undefined = !decisive;
    for (const condition of conditions) {
      const truth = condition(fields);
      if (truth === decisive) return decisive;
      if (truth === undefined) result = undefined;
    }
    return result;
  };
}

export function calculate(first: Reader<Numeric>, steps: Step[]): Reader<Numeric> {
  return (fields) => {
    let result = first(fields);
    for (const { apply, operand } of steps) {
      const value = operand(fields);
      if (result === undefined || value === undefined) return undefined;
      result = apply(Number(result), Number(value));
    }
    return result;
  };
}
