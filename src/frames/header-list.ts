/** A frame's headers by name, in the order in which they came. A `Map` will do. */
export interface Headers extends Iterable<[name: string, value: string]> {
  readonly size: number;
  get(name: string): string | undefined;
  has(name: string): boolean;
  set(name: string, value: string): Headers;
  delete(name: string): boolean;
  forEach(visit: (value: string, name: string) => void): void;
}

/** Headers in an array. For the few that most frames have, it is several times as fast as a Map. */
export class HeaderList implements Headers {
  /** A name, its value, the next name, and so on. */
  private readonly fields: string[] = [];

  get size(): number {
    return this.fields.length / 2;
  }

  get(name: string): string | undefined {
    const at = this.indexOf(name);
    return at < 0 ? undefined : this.fields[at + 1];
  }

  has(name: string): boolean {
    return this.indexOf(name) >= 0;
  }

  set(name: string, value: string): this {
    const at = this.indexOf(name);
    if (at < 0) this.fields.push(name, value);
    else this.fields[at + 1] = value;
    return this;
  }

  delete(name: string): boolean {
    const at = this.indexOf(name);
    if (at >= 0) this.fields.splice(at, 2);
    return at >= 0;
  }

  forEach(visit: (value: string, name: string) => void): void {
    const { fields } = this;
    for (let at = 0; at < fields.length; at += 2) visit(fields[at + 1] as string, fields[at] as string);
  }

  *[Symbol.iterator](): Generator<[string, string]> {
    const { fields } = this;
    for (let at = 0; at < fields.length; at += 2) yield [fields[at] as string, fields[at + 1] as string];
  }

  private indexOf(name: string): number {
    const { fields } = this;
    for (let at = 0; at < fields.length; at += 2) if (fields[at] === name) return at;
    return -1;
  }
}
