import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that code outside components can set, and that redraws the components that use it. */
export class Observable<Value> {
  private readonly listeners = new Set<(value: Value) => void>();

  constructor(public value: Value) {}

  set(value: Value): void {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }

  listen(listener: (value: Value) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

export function useObservable<Value>(observable: Observable<Value>): Value {
  const [, redraw] = useState(observable.value);
  useLayoutEffect(() => observable.listen(redraw), [observable]);
  return observable.value;
}
