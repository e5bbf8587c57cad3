import { defineConfig } from 'vite';

const BANNER = '/*! hoofbeat/client (MIT) */';

// `hoofbeat/client` as one ES module, for pages that have no bundler. It is made from dist/, so the broker is built first.
export default defineConfig({
  build: {
    lib: { entry: 'dist/client/index.js', formats: ['es'], fileName: () => 'client.js' },
    outDir: 'dist/web',
    // The demo and the console are in the same folder.
    emptyOutDir: false,
    rolldownOptions: { output: { minify: true, postBanner: BANNER } },
  },
});
