import type { Identity } from './identity.ts';

const PLACEHOLDER = /^\{([^{}]+)\}$/;
/** Has nothing that separates or stands for segments or destinations, or that starts a destination's options. */
const LITERAL_SEGMENT = /^[^.,*>#?\s]+$/;

/** The claim that a segment of a rule's `match` stands for, if it is written `{claim}`. */
export function claimNamedBy(segment: string): string | undefined {
  return PLACEHOLDER.exec(segment)?.[1];
}

/** Reads the claims that rules name from an identity's token. */
export function withSegments(identity: Identity, names: ReadonlySet<string>): Identity {
  if (identity.claims === undefined || (names.size === 0 && !identity.segments)) return identity;
  const claims = JSON.parse(identity.claims) as Record<string, unknown>;
  const segments = new Map<string, Set<string>>();
  const ignored: string[] = [];
  for (const name of names) {
    if (!Object.hasOwn(claims, name)) continue;
    const values = [claims[name]].flat();
    const literal = values.filter(isLiteralSegment);
    if (literal.length < values.length) ignored.push(name);
    if (literal.length > 0) segments.set(name, new Set(literal.map(String)));
  }
  return { ...identity, segments, ignoredClaims: ignored };
}

/** Whether `segment` is the value of a claim, or one of its values. */
export function hasSegment({ segments }: Identity, claim: string, segment: string): boolean {
  return segments?.get(claim)?.has(segment) === true;
}

// JSON.parse rounds a larger integer, which could then name someone else's destination.
function isLiteralSegment(value: unknown): boolean {
  return typeof value === 'string' ? LITERAL_SEGMENT.test(value) : Number.isSafeInteger(value);
}
