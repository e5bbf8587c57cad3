import { defineConfig } from 'vite';

const BANNER =
  '/*! hoofbeat/client (MIT). Includes parts of @stomp/stompjs (Apache-2.0): see client.js.LICENSE.txt. */';

// `hoofbeat/client` as one ES module, for pages that have no bundler. It is made from dist/, so the broker is built first.
export default defineConfig({
  build: {
    lib: { entry: 'dist/client/index.js', formats: ['es'], fileName: () => 'client.js' },
    outDir: 'dist/web',
    // The demo and the console are in the same folder.
    emptyOutDir: false,
    license: { fileName: 'client.js.LICENSE.txt' },
    rolldownOptions: { output: { minify: true, postBanner: BANNER } },
  },
});
