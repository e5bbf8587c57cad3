import { defineConfig } from 'vite';

// Relative, so that the console works behind a proxy that adds a prefix.
export default defineConfig({
  base: './',
  build: { outDir: '../dist/web/console', emptyOutDir: true, license: { fileName: 'licenses.txt' } },
});
