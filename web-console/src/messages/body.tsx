import type { ComponentChildren, JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { bytes, visible } from '../format.ts';
import type { TailedMessage } from '../live/api.ts';
import { hexDump, jsonPieces, looksLikeJson } from './body-formats.ts';

type Form = 'JSON' | 'Text' | 'Hex';

export function Body({ of: message, title }: { of: TailedMessage; title: string }): JSX.Element {
  const { body, encoding, truncated } = message;
  const [chosen, setChosen] = useState<Form>();
  const data = useMemo(() => dataOf(message), [message]);
  const isJson = encoding === 'utf8' && looksLikeJson(body, truncated);
  const forms: Form[] = encoding === 'base64' ? ['Hex', 'Text'] : isJson ? ['JSON', 'Text', 'Hex'] : ['Text', 'Hex'];
  const form = forms.find((one) => one === chosen) ?? (forms[0] as Form);
  const drawn = useMemo(() => draw(form, data), [form, data]);
  return (
    <section class="stack" aria-label="Body">
      <header class="heading">
        <h3>{title}</h3>
        <div class="switch">
          {forms.map((one) => (
            <button key={one} type="button" aria-pressed={one === form} onClick={() => setChosen(one)}>
              {one}
            </button>
          ))}
        </div>
      </header>
      <pre class={form.toLowerCase()}>{drawn}</pre>
      {truncated && <p class="hint">This is the first {bytes(data.length)}.</p>}
    </section>
  );
}

function dataOf({ body, encoding }: TailedMessage): Uint8Array {
  if (encoding === 'utf8') return new TextEncoder().encode(body);
  return Uint8Array.from(atob(body), (character) => character.charCodeAt(0));
}

function draw(form: Form, data: Uint8Array): ComponentChildren {
  if (form === 'Hex') return hexDump(data);
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(data);
  if (form === 'Text') return visible(text, '\r\n\t');
  return jsonPieces(text).map(({ kind, text }) => (kind ? <span class={kind}>{visible(text)}</span> : text));
}
