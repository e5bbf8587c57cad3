import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Browser, type BrowserContextOptions, chromium, firefox, type Page } from 'playwright-core';
import { onTestFinished } from 'vitest';

function findProgram(name: string, variable: string) {
  const onPath = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name));
  const path = process.env[variable] ?? onPath.find((candidate) => existsSync(candidate));
  if (!path) throw new Error(`The browser tests need ${name}. Put it on PATH, or its path in ${variable}.`);
  return path;
}

/** The system's Chromium or, with TEST_BROWSER=firefox, its Firefox. */
export function launchBrowser({ downloadsPath }: { downloadsPath?: string } = {}) {
  if (process.env.TEST_BROWSER === 'firefox') {
    return firefox.launch({
      // This channel speaks WebDriver BiDi, so it needs no Firefox of Playwright's own making.
      channel: 'moz-firefox',
      executablePath: findProgram('firefox-esr', 'FIREFOX'),
      // A context's `colorScheme` has no effect here, and the test of themes needs a dark system.
      firefoxUserPrefs: { 'ui.systemUsesDarkTheme': 1 },
      downloadsPath,
    });
  }
  return chromium.launch({
    executablePath: findProgram('chromium', 'CHROMIUM'),
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'],
    downloadsPath,
  });
}

/** Collects what a sound page never causes: uncaught errors, console errors (CSP's among them) and dialogs. */
export function watchProblems(page: Page) {
  const problems: string[] = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (line) => line.type() === 'error' && problems.push(line.text()));
  page.on('dialog', (dialog) => {
    problems.push(`dialog: ${dialog.message()}`);
    void dialog.dismiss();
  });
  return problems;
}

/** Opens `url` in a fresh profile, which is closed when the test ends. */
export async function openPage(browser: Browser, url: string, options: BrowserContextOptions = {}) {
  const context = await browser.newContext(options);
  onTestFinished(() => context.close());
  context.setDefaultTimeout(20_000);
  const page = await context.newPage();
  const problems = watchProblems(page);
  await page.goto(url);
  return { page, context, problems };
}
