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
