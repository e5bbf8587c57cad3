// OpenTelemetry for hoofbeat/client: one trace follows an order from its send, through its job, to the invoice's job.
// Needs @opentelemetry/api and @opentelemetry/sdk-trace-node. Copy `traced` and the two hooks into your own program.
import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { connect } from 'hoofbeat/client';

// A real program gives an exporter that sends the spans to its collector.
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer('hoofbeat');

function traced(operation, destination, kind, parent, run) {
  const attributes = { 'messaging.system': 'hoofbeat', 'messaging.destination.name': destination };
  return tracer.startActiveSpan(`${operation} ${destination}`, { kind, attributes }, parent, async (span) => {
    try {
      await run();
    } catch (error) {
      span.recordException(error);
      span.setStatus({ code: SpanStatusCode.ERROR });
      throw error;
    } finally {
      span.end();
    }
  });
}

function aroundSend({ destination, headers }, next) {
  return traced('send', destination, SpanKind.PRODUCER, context.active(), () => {
    propagation.inject(context.active(), headers);
    return next();
  });
}

function aroundJob(job, next) {
  return traced('process', job.destination, SpanKind.CONSUMER, propagation.extract(ROOT_CONTEXT, job.headers), next);
}

const client = await connect(process.env.BROKER_URL ?? 'ws://localhost:61614', { aroundSend, aroundJob });
await client.work('/queue/example.traced.orders', (job) => job.send('/queue/example.traced.invoices', job.json()));
await client.send('/queue/example.traced.orders', { item: 'saddle' });
await new Promise((resolve) => client.work('/queue/example.traced.invoices', resolve));
await client.close();

for (const span of exporter.getFinishedSpans()) {
  const { traceId, spanId } = span.spanContext();
  console.log(JSON.stringify({ name: span.name, traceId, spanId, parentId: span.parentSpanContext?.spanId }));
}
