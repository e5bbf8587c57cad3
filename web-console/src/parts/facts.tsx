import type { ComponentChildren, JSX } from 'preact';
import { Text } from './text.tsx';

export type Fact = [label: string, value: ComponentChildren];

/** Labels beside their values or, as `tiles`, above them. */
export function Facts({ of, kind = 'facts' }: { of: Fact[]; kind?: 'facts' | 'tiles' | 'small-print' }): JSX.Element {
  return (
    <dl class={kind}>
      {of.map(([label, value]) => (
        <div key={label}>
          <dt>
            <Text of={label} />
          </dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

type Texts = Record<string, string | undefined>;

/** Leaves out those that are undefined. */
export function TextFacts({ of }: { of: Texts }): JSX.Element {
  const given = Object.entries(of).filter(([, value]) => value !== undefined);
  return <Facts of={given.map(([label, value]) => [label, <Text key={label} of={value} />])} />;
}

/** Says what a list has been narrowed to, with a button that undoes it. */
export function ActiveFilter({ of, onClear }: { of: Texts; onClear(): void }): JSX.Element {
  return (
    <div class="callout plain group">
      <TextFacts of={of} />
      <button type="button" class="quiet" onClick={onClear}>
        Show all
      </button>
    </div>
  );
}
