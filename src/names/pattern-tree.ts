import type { Address } from './address.ts';

class Branch<Value> {
  values: Set<Value> | undefined;
  children: Map<string, Branch<Value>> | undefined;
}

/** How many names a search has looked at. */
export interface SearchEffort {
  names: number;
}

/** Values under names or patterns, with one level for each segment, so that a search visits only what can match. */
export class PatternTree<Value> {
  private readonly root = new Branch<Value>();

  add(pattern: Address, value: Value): void {
    let branch = this.root;
    for (const step of [pattern.root, ...pattern.segments]) {
      branch.children ??= new Map();
      const child = branch.children.get(step) ?? new Branch();
      branch.children.set(step, child);
      branch = child;
    }
    branch.values ??= new Set();
    branch.values.add(value);
  }

  delete(pattern: Address, value: Value): void {
    prune(this.root, [pattern.root, ...pattern.segments], 0, value);
  }

  /** The values of every pattern that covers `address`, which may itself be a pattern. */
  find(address: Address): Value[] {
    const found: Value[] = [];
    collectCovering(this.root.children?.get(address.root), address.segments, 0, found);
    return found;
  }

  /** The values of every name that `pattern` covers. */
  within(pattern: Address, effort: SearchEffort): Value[] {
    const found: Value[] = [];
    collectCovered(this.root.children?.get(pattern.root), pattern.segments, 0, found, effort);
    return found;
  }
}

function collectCovered<Value>(
  branch: Branch<Value> | undefined,
  segments: readonly string[],
  at: number,
  found: Value[],
  effort: SearchEffort,
): void {
  if (!branch) return;
  const segment = segments[at];
  if (branch.values && (segment === undefined || segment === '>')) for (const value of branch.values) found.push(value);
  if (segment === '>' || segment === '*') {
    effort.names += branch.children?.size ?? 0;
    for (const child of branch.children?.values() ?? [])
      collectCovered(child, segments, segment === '>' ? at : at + 1, found, effort);
  } else if (segment !== undefined) {
    collectCovered(branch.children?.get(segment), segments, at + 1, found, effort);
  }
}

function collectCovering<Value>(
  branch: Branch<Value> | undefined,
  segments: readonly string[],
  at: number,
  found: Value[],
): void {
  if (!branch) return;
  const segment = segments[at];
  const rest = branch.children?.get('>')?.values;
  if (rest) for (const value of rest) found.push(value);
  if (segment === undefined) {
    if (branch.values) for (const value of branch.values) found.push(value);
  } else if (segment !== '>' && branch.children) {
    collectCovering(branch.children.get(segment), segments, at + 1, found);
    if (segment !== '*') collectCovering(branch.children.get('*'), segments, at + 1, found);
  }
}

/** Returns whether `branch` is left empty. */
function prune<Value>(branch: Branch<Value>, steps: string[], at: number, value: Value): boolean {
  const step = steps[at];
  if (step === undefined) {
    branch.values?.delete(value);
  } else {
    const child = branch.children?.get(step);
    if (child && prune(child, steps, at + 1, value)) branch.children?.delete(step);
  }
  return !branch.values?.size && !branch.children?.size;
}
