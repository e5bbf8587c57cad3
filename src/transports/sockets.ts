import type { Duplex } from 'node:stream';
import { spareDescriptors } from './descriptors.ts';

// Logins leave these free, so that health checks and the API are answered, and a refused client is told why.
const FOR_NEWCOMERS = { share: 0.1, least: 2, most: 256 };

export const DESCRIPTOR_CURE = 'Raise the limit on open files (ulimit -n, or LimitNOFILE under systemd).';
export const MADE_WAY = `The broker is short of file descriptors, and closed the oldest socket that had not logged in. ${DESCRIPTOR_CURE}`;

let shared: Sockets | undefined;

/** All the brokers of a process share its descriptors. */
export function socketsOfProcess(): Sockets {
  shared ??= new Sockets(spareDescriptors());
  return shared;
}

/** Keeps the sockets of all ports within `max`. When there is no room, the oldest that is not logged in makes way. */
export class Sockets {
  readonly maxLogins: number;
  private open = 0;
  private readonly loggedIn = new Set<Duplex>();
  /** Oldest first. One may come with a test for whether it must be spared just now. */
  private readonly expendable = new Map<Duplex, (() => boolean) | undefined>();
  private readonly onClose: (this: Duplex) => void;
  private readonly forget: (this: Duplex) => void;

  constructor(private readonly max: number) {
    const { share, least, most } = FOR_NEWCOMERS;
    const { loggedIn, expendable } = this;
    this.maxLogins = max - Math.min(most, Math.max(least, Math.ceil(max * share)));
    this.onClose = () => void this.open--;
    this.forget = function () {
      loggedIn.delete(this);
      expendable.delete(this);
    };
  }

  /** For each socket that a server accepts, even one that is not the broker's to close. */
  count(socket: Duplex): void {
    this.open++;
    socket.on('close', this.onClose);
  }

  /** Makes a counted socket the broker's to close. Returns false if that closed one: the oldest, which may be this. */
  enter(socket: Duplex): boolean {
    this.watch(socket);
    if (this.open <= this.max) return true;
    for (const [oldest, isBusy] of this.expendable) {
      if (isBusy?.()) continue;
      this.expendable.delete(oldest);
      // It has already freed its descriptor, and its close event has yet to come.
      if (oldest.destroyed) return true;
      oldest.destroy();
      break;
    }
    return false;
  }

  /** TLS goes on with another socket object than the one that was accepted. */
  replace(accepted: Duplex, secure: Duplex): void {
    if (accepted !== secure && this.expendable.delete(accepted)) this.watch(secure);
  }

  /** Makes it the newest, and spares it while `isBusy`. */
  renew(socket: Duplex, isBusy?: () => boolean): void {
    if (this.expendable.delete(socket)) this.expendable.set(socket, isBusy);
  }

  /** Returns whether there was room. If so, the socket does not make way until `logOut`. */
  logIn(socket: Duplex): boolean {
    if (this.loggedIn.size >= this.maxLogins) return false;
    if (this.expendable.delete(socket)) this.loggedIn.add(socket);
    return true;
  }

  logOut(socket: Duplex): void {
    if (this.loggedIn.delete(socket)) this.expendable.set(socket, undefined);
  }

  private watch(socket: Duplex): void {
    if (socket.destroyed) return;
    this.expendable.set(socket, undefined);
    socket.on('close', this.forget);
  }
}
