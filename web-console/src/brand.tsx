import type { JSX } from 'preact';
import icon from '../../web-demo/public/icon.svg';

export function Brand(): JSX.Element {
  return (
    <p class="brand">
      <img src={icon} alt="" width={26} height={26} />
      Hoofbeat
    </p>
  );
}
