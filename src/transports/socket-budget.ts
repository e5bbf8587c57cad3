import { readdirSync, readFileSync } from 'node:fs';
import type { Duplex } from 'node:stream';

// Descriptors for the store (74 for LevelDB, and the journal's files), key fetches, reloads and the console's files.
const RESERVED = 112;
// A share is also left for files that a program which embeds the broker opens later.
const RESERVED_SHARE = 0.02;
const MIN_SOCKETS = 8;

// Logins leave these free, so that health checks and the API are answered, and a refused client is told why.
const KEPT_FROM_LOGINS = { share: 0.1, min: 2, max: 256 };

export const DESCRIPTOR_CURE = 'Raise the limit on open files (ulimit -n, or LimitNOFILE under systemd).';
export const SOCKET_EVICTED = `The broker is short of file descriptors, and closed the oldest socket that had not logged in. ${DESCRIPTOR_CURE}`;

let shared: SocketBudget | undefined;

/** All the brokers of a process share its descriptors. */
export function processSocketBudget(): SocketBudget {
  shared ??= new SocketBudget(spareDescriptors());
  return shared;
}

/** Keeps the sockets of all ports within `max`. When there is no room, it closes the oldest that has not logged in. */
export class SocketBudget {
  readonly maxLogins: number;
  private open = 0;
  private readonly loggedIn = new Set<Duplex>();
  /** Oldest first. The value, if any, says whether the socket is busy, and so must not be closed now. */
  private readonly evictable = new Map<Duplex, (() => boolean) | undefined>();
  private readonly onClose: (this: Duplex) => void;
  private readonly forget: (this: Duplex) => void;

  constructor(private readonly max: number) {
    const kept = KEPT_FROM_LOGINS;
    const { loggedIn, evictable } = this;
    this.maxLogins = max - Math.min(kept.max, Math.max(kept.min, Math.ceil(max * kept.share)));
    this.onClose = () => void this.open--;
    this.forget = function () {
      loggedIn.delete(this);
      evictable.delete(this);
    };
  }

  /** For each socket that a server accepts, even one that is not the broker's to close. */
  count(socket: Duplex): void {
    this.open++;
    socket.on('close', this.onClose);
  }

  /** Lets a counted socket be evicted. Over the limit, it evicts the oldest, which may be this one, and returns false. */
  makeEvictable(socket: Duplex): boolean {
    this.watch(socket);
    if (this.open <= this.max) return true;
    for (const [oldest, isBusy] of this.evictable) {
      if (isBusy?.()) continue;
      this.evictable.delete(oldest);
      // It has already freed its descriptor, and its close event has yet to come.
      if (oldest.destroyed) return true;
      oldest.destroy();
      break;
    }
    return false;
  }

  /** After a TLS handshake, Node uses a different socket object from the one that was accepted. */
  replace(accepted: Duplex, secure: Duplex): void {
    if (accepted !== secure && this.evictable.delete(accepted)) this.watch(secure);
  }

  /** Makes it the last to be evicted, and protects it while `isBusy`. */
  renew(socket: Duplex, isBusy?: () => boolean): void {
    if (this.evictable.delete(socket)) this.evictable.set(socket, isBusy);
  }

  /** Returns whether there was room. If so, the socket is not evicted until `logOut`. */
  logIn(socket: Duplex): boolean {
    if (this.loggedIn.size >= this.maxLogins) return false;
    if (this.evictable.delete(socket)) this.loggedIn.add(socket);
    return true;
  }

  logOut(socket: Duplex): void {
    if (this.loggedIn.delete(socket)) this.evictable.set(socket, undefined);
  }

  private watch(socket: Duplex): void {
    if (socket.destroyed) return;
    this.evictable.set(socket, undefined);
    socket.on('close', this.forget);
  }
}

/** How many sockets this process can open, and still have descriptors for all else. */
function spareDescriptors(): number {
  const limit = descriptorLimit();
  if (!Number.isFinite(limit)) return Infinity;
  return Math.max(MIN_SOCKETS, Math.floor(limit * (1 - RESERVED_SHARE)) - RESERVED - readdirSync('/dev/fd').length);
}

/** NaN where there is no limit, as on Windows. Node raises the soft limit to the hard one as it starts. */
function descriptorLimit(): number {
  // /proc is preferred, since process.report looks up the name of every socket's peer, and blocks while it does.
  if (process.platform === 'linux') {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1]);
  }
  const report = process.report.getReport() as { userLimits?: { open_files: { soft: number | 'unlimited' } } };
  return Number(report.userLimits?.open_files.soft);
}
