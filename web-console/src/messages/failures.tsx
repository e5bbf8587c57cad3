import type { JSX } from 'preact';
import { visible } from '../format.ts';
import type { MessageFailure } from '../live/api.ts';
import { Text, When } from '../parts/text.tsx';

/** The latest comes first, with its details open. */
export function Failures({ of }: { of: MessageFailure[] }): JSX.Element {
  return (
    <section class="stack" aria-label="Failures">
      <h3>Failures, the latest first</h3>
      {[...of].reverse().map(({ at, attempt, cause, reason, body }, index) => {
        // The cause has the start of the reason, which is often all of it.
        const details = [cause.includes(reason) ? '' : reason, body].filter(Boolean).join('\n\n');
        return (
          <article key={`${at} ${attempt}`} class="failure">
            <header>
              <b>Delivery {attempt}</b> <When at={at} />
            </header>
            <Text of={cause} />
            {details && (
              <details open={index === 0}>
                <summary>Details</summary>
                <pre>{visible(details, '\n\t')}</pre>
              </details>
            )}
          </article>
        );
      })}
    </section>
  );
}
