import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { defineConfig, type Plugin } from 'vite';

/** The classic page runs on stomp.js 2.3.3 as it was released, licence header and all. */
const classicStompJs: Plugin = {
  name: 'classic-stomp-js',
  generateBundle(): void {
    const { resolve } = createRequire(import.meta.url);
    this.emitFile({ type: 'asset', fileName: 'stomp.js', source: readFileSync(resolve('stompjs/lib/stomp.js')) });
    const licence = readFileSync(resolve('stompjs/LICENSE.txt'));
    this.emitFile({ type: 'asset', fileName: 'stomp.js.LICENSE.txt', source: licence });
  },
};

// `hoofbeat/client` is taken from dist/, as a user's bundler would take it, so the broker is built first.
export default defineConfig({
  base: './',
  plugins: [classicStompJs],
  build: { outDir: '../dist/web/demo', emptyOutDir: true, license: { fileName: 'licenses.txt' } },
});
