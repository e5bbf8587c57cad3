import type { JSX } from 'preact';
import { Observable, useObservable } from './live/observable.ts';

const THEME_KEY = 'hoofbeat-theme';

export const theme = new Observable(localStorage.getItem(THEME_KEY) ?? 'system');
document.documentElement.dataset.theme = theme.value;

function choose(name: string): void {
  localStorage.setItem(THEME_KEY, name);
  document.documentElement.dataset.theme = name;
  theme.set(name);
}

export function ThemePicker(): JSX.Element {
  return (
    <select
      aria-label="Theme"
      value={useObservable(theme)}
      onChange={({ currentTarget }) => choose(currentTarget.value)}
    >
      <option value="system">System theme</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
