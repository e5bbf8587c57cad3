import type { AdminBrokerView } from './context.ts';
import type { RequestHandler } from './http-protocol.ts';
import { Rates } from './rates.ts';

/** The API, the metrics and the pages. Their routes, and hono with them, load when first asked for. */
export class Admin {
  private readonly rates: Rates;
  private readonly closing = new AbortController();
  private routes: Promise<RequestHandler> | undefined;

  constructor(private readonly broker: AdminBrokerView) {
    this.rates = new Rates(broker);
    // A leader with no HTTP port may still be asked through another broker.
    if (broker.settings.http.port !== false || broker.settings.store) this.rates.start();
  }

  readonly answer: RequestHandler = async (request, response) => {
    this.routes ??= import('./app.ts').then(({ createRoutes }) =>
      createRoutes(this.broker, this.rates, this.closing.signal),
    );
    await (await this.routes)(request, response);
  };

  close(): void {
    this.rates.stop();
    this.closing.abort();
  }
}
