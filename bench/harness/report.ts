/** Each key says what the number is, with its unit. One that could not be measured is undefined. */
export type Figures = Record<string, number | undefined>;

export function readable(value: number): string {
  return value.toLocaleString(
    'en',
    Math.abs(value) < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 },
  );
}

/** Prints one line of results. */
export function report(name: string, figures: Figures): void {
  const parts = Object.entries(figures).flatMap(([key, value]) =>
    value === undefined ? [] : `${readable(value)} ${key}`,
  );
  console.log(`${name.padEnd(24)} ${parts.join(' | ')}`);
}

/** How many seconds `work` takes. */
export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** The same figures, each marked as belonging to one step of a scenario. */
export function noted(step: string, figures: Figures): Figures {
  return Object.fromEntries(Object.entries(figures).map(([key, value]) => [`${key} (${step})`, value]));
}
