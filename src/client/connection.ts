import { HANDSHAKE_MS, handshakeLimit, reconnectDelay, STEADY_MS } from './backoff.ts';
import { ClientError, isTransient, reasonOf } from './errors.ts';
import { Link } from './link.ts';
import type { Settings, Status } from './options.ts';
import { fetchToken, startsSoon, TokenRenewal } from './token.ts';

/** Something that outlives links, and takes up its work again on each. */
export interface Resumable {
  online(link: Link): void;
  offline(error: ClientError): void;
  /** There will be no more links. */
  closed(error: ClientError): void;
}

/** Keeps one link to a broker open, until it is closed or a login is refused for good. */
export class Connection {
  /** Why there will be no more links. */
  ending: ClientError | undefined;
  /** The link that is logged in, if there is one. */
  link: Link | undefined;
  readonly opened: Promise<void>;
  private readonly parts = new Set<Resumable>();
  private first: { resolve(): void; reject(error: ClientError): void } | undefined;
  private renewal: TokenRenewal | undefined;
  private lastFailure: ClientError | undefined;
  private failures = 0;
  /** How many brokers have not answered in time since the last login. */
  private timeouts = 0;
  private urlIndex = 0;
  private skipsBackoff = false;
  private readonly deadline: ReturnType<typeof setTimeout>;
  /** Gives up whatever is under way: a wait, a try or an open link. */
  private abandon: (error: ClientError) => void = () => {};

  constructor(readonly settings: Settings) {
    this.opened = new Promise((resolve, reject) => {
      this.first = { resolve, reject };
    });
    this.deadline = setTimeout(() => {
      const cause = this.lastFailure;
      const message = `Could not connect within ${settings.connectTimeout} ms. ${cause?.message ?? 'No answer came.'}`;
      this.close(new ClientError('connect-timeout', message, { cause }));
    }, settings.connectTimeout);
    this.dial();
  }

  get status(): Status {
    if (this.ending) return 'closed';
    return this.link ? 'connected' : 'reconnecting';
  }

  add(part: Resumable): void {
    if (this.ending) throw this.ending;
    this.parts.add(part);
    if (this.link) part.online(this.link);
  }

  /** A copy, so that parts may come and go while it is gone through. */
  listParts(): Resumable[] {
    return [...this.parts];
  }

  remove(part: Resumable): void {
    this.parts.delete(part);
  }

  /** Resolves once a link holds a token that was fetched after this call. */
  renewToken(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (typeof this.settings.token !== 'function') {
        throw new ClientError('bad-option', 'There is no way to get a new token. Give connect a token function.');
      }
      const online = async (link: Link): Promise<void> => {
        const failure = await this.renewal?.renew().catch((error: ClientError) => error);
        // If the link ended meanwhile, the next one does this again.
        if (!link.isOpen) return;
        this.remove(part);
        if (failure) reject(failure);
        else resolve();
      };
      const part: Resumable = { online, offline() {}, closed: reject };
      this.add(part);
    });
  }

  /** For when the frame that is ending this link will not be sent again, so there is no reason to wait or to go elsewhere. */
  reconnectAtOnce(): void {
    this.skipsBackoff = true;
  }

  close(error: ClientError): void {
    if (this.ending) return;
    this.ending = error;
    clearTimeout(this.deadline);
    this.abandon(error);
    for (const part of this.parts) part.closed(error);
    this.parts.clear();
    this.settings.onStatus('closed', error);
    if (this.first) this.first.reject(error);
    else if (error.code !== 'closed') this.settings.onError(error);
  }

  private dial(): void {
    const { settings } = this;
    const url = settings.urls[this.urlIndex] as URL;
    let link: Link | undefined;
    let openedAt: number | undefined;
    let isOver = false;
    let isEarly = false;

    const ended = (error: ClientError): void => {
      if (isOver) return;
      isOver = true;
      clearTimeout(timeout);
      this.renewal?.stop();
      this.renewal = undefined;
      link?.end(error);
      this.ended(error, openedAt, isEarly);
    };
    const noToken = (): void =>
      ended(new ClientError('token-unavailable', `The token function did not answer within ${HANDSHAKE_MS} ms.`));
    const noAnswer = (): void => {
      this.timeouts++;
      ended(new ClientError('connect-timeout', `${url.host}: no answer`));
    };
    let timeout = setTimeout(noToken, HANDSHAKE_MS);
    this.abandon = ended;

    const open = (token: string | undefined): void => {
      if (isOver) return;
      clearTimeout(timeout);
      timeout = setTimeout(noAnswer, handshakeLimit(this.timeouts, settings.urls.length));
      isEarly = token !== undefined && startsSoon(token);
      const login = { login: settings.login, passcode: token ?? settings.passcode, 'client-id': settings.clientId };
      const opened = (): void => {
        clearTimeout(timeout);
        openedAt = Date.now();
        if (token && typeof settings.token === 'function')
          this.renewal = new TokenRenewal(link as Link, token, settings);
        this.resume(link as Link);
      };
      link = new Link(url, login, settings, { opened, ended });
    };
    fetchToken(settings)
      .then(open)
      .catch((cause) => ended(cause instanceof ClientError ? cause : new ClientError('bad-option', reasonOf(cause))));
  }

  private resume(link: Link): void {
    this.link = link;
    this.timeouts = 0;
    clearTimeout(this.deadline);
    // Newest first. The outbox is the oldest part, and a reply to what it sends must find the subscriptions in place.
    for (const part of this.listParts().reverse()) part.online(link);
    this.settings.onStatus('connected');
    this.first?.resolve();
    this.first = undefined;
  }

  /** `isEarly` tells that the link's token was not valid yet. */
  private ended(error: ClientError, openedAt: number | undefined, isEarly: boolean): void {
    const { urls, token, maxReconnectDelay } = this.settings;
    const wasOpen = openedAt !== undefined;
    this.link = undefined;
    if (wasOpen) for (const part of this.parts) part.offline(error);
    if (this.ending) return;

    const mayPass = isTransient(error) || error.code === 'memory-full' || (isEarly && error.code === 'login-failed');
    const isLoginRefused = !wasOpen && !mayPass;
    if (isLoginRefused || (error.code === 'token-expired' && typeof token !== 'function')) {
      this.close(error);
      return;
    }
    if (this.skipsBackoff || (wasOpen && Date.now() - openedAt > STEADY_MS)) this.failures = 0;
    if (!this.skipsBackoff) {
      this.failures++;
      this.urlIndex = (this.urlIndex + 1) % urls.length;
    }
    this.skipsBackoff = false;
    this.lastFailure = error;
    this.settings.onStatus('reconnecting', error);
    const wait = setTimeout(() => this.dial(), reconnectDelay(this.failures, urls.length, maxReconnectDelay));
    this.abandon = () => clearTimeout(wait);
  }
}
