import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { dateTime, duration, shortDateTime, visible, whole } from '../format.ts';
import { Observable } from '../live/observable.ts';
import type { Polled } from '../live/poll.ts';
import { hrefOf } from '../live/route.ts';

export type Tone = 'plain' | 'good' | 'warn' | 'bad';

/** How far the broker's clock is ahead of this computer's. */
export const brokerClockAheadMs = new Observable(0);

/** Text that a client chose. It cannot hide characters, or reorder the words around it. */
export function Text({ of }: { of: string | null | undefined }): JSX.Element {
  if (!of) return <span class="faint">–</span>;
  // The mark tells a line break from a line that wraps.
  const lineBreak = (): JSX.Element => <span class="line-break">{'\n'}</span>;
  return <bdi>{of.split(/\r?\n/).map((line, at) => [at > 0 && lineBreak(), visible(line, '\t')])}</bdi>;
}

export function NameLink({ name, href }: { name: string; href: string }): JSX.Element {
  return (
    <a class="name" href={href}>
      <Text of={name} />
    </a>
  );
}

export function DestinationLink({ name }: { name: string }): JSX.Element {
  return <NameLink name={name} href={hrefOf('destination', { name })} />;
}

/** Zeros are faint, so that the eye goes to the rest. */
export function Figure({ of, as = whole }: { of: number | null; as?: (value: number) => string }): JSX.Element {
  return <span class={of ? undefined : 'faint'}>{of === null ? '–' : as(of)}</span>;
}

export function When({ at }: { at: number }): JSX.Element {
  const ahead = at - Date.now() - brokerClockAheadMs.value;
  const words = Math.abs(ahead) < 1000 ? 'now' : ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
  if (!(at > 0)) return <Text of={null} />;
  return (
    <time title={dateTime(at)}>
      {words} <small>{shortDateTime(at)}</small>
    </time>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: string }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** Takes the focus when its page opens, so that Tab and a screen reader go on from there. */
export function Heading({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${visible(title)} · Hoofbeat`;
    heading.current?.focus();
  }, [title]);
  return (
    <header class="heading">
      <h1 ref={heading} tabIndex={-1}>
        <Text of={title} />
      </h1>
      <div class="controls">{children}</div>
    </header>
  );
}

/** What stands in for an answer that is not here yet, or warns that the one on show is old. */
export function Pending({ of: { data, error } }: { of: Polled<unknown> }): JSX.Element | null {
  // The layout already says when the broker is out of reach.
  if (error && !(data && error.status === 0)) return <Problem text={error.message} />;
  return data ? null : <p class="empty loading">Loading…</p>;
}

export function Problem({ text }: { text: string | undefined }): JSX.Element | null {
  return text ? (
    <p class="callout bad" role="alert">
      <Text of={text} />
    </p>
  ) : null;
}
