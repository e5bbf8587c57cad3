// Loaded into the broker for `Broker.liveBytes`. It is JavaScript, since the built broker runs without tsx.
process.on('SIGUSR2', () => {
  // The buffers that one collection frees are still counted until the next.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log(JSON.stringify({ liveBytes: heapUsed + external }));
});
