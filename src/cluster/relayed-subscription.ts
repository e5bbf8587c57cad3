import type { PlainSubscription } from '../connections/session-port.ts';
import { PLAIN_OPTIONS } from '../connections/subscribe-options.ts';
import { type Address, parseAddress } from '../names/address.ts';
import { readSelection } from '../selectors/selector.ts';
import { type RecordWriter, type StreamRecord, wellFormed } from './records.ts';

export function writeSubscription(record: RecordWriter, { id, addresses, options }: PlainSubscription): void {
  record.text(id).text(options.selection.text).flag(options.isNoLocal).count(addresses.length);
  for (const { full } of addresses) record.text(full);
}

export function readSubscription(record: StreamRecord): PlainSubscription & { addresses: Address[] } {
  const [id, selector, isNoLocal] = [record.text(), record.text(), record.flag()];
  const names: string[] = [];
  for (let left = record.count(); left > 0; left--) names.push(record.text());
  return wellFormed(() => ({
    id,
    addresses: names.map(parseAddress),
    options:
      selector || isNoLocal ? { ...PLAIN_OPTIONS, selection: readSelection(selector), isNoLocal } : PLAIN_OPTIONS,
  }));
}
