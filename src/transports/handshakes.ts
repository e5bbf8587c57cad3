import type { Socket } from 'node:net';
import type { Alarm } from '../runtime/clock.ts';
import type { BrokerView } from './broker-view.ts';
import type { SocketBudget } from './socket-budget.ts';

// High enough for a large site's pages all to reconnect at once.
const MAX_HANDSHAKES = 16_384;

interface Handshake {
  socket: Socket;
  startedAt: number;
  forget: () => void;
}

/** Bounds, in time and in number, the sockets that have connected but not finished their TLS or HTTP handshake. */
export class Handshakes {
  /** Oldest first. */
  private readonly open = new Map<Socket | string, Handshake>();
  private alarm: Alarm | undefined;

  constructor(
    private readonly broker: Pick<BrokerView, 'clock' | 'settings'>,
    private readonly secure: boolean,
    private readonly sockets: SocketBudget,
    private readonly max = MAX_HANDSHAKES,
  ) {}

  begin(socket: Socket): void {
    const key = this.keyOf(socket);
    this.drop(key);
    const forget = (): void => void this.open.delete(key);
    socket.on('close', forget);
    this.open.set(key, { socket, forget, startedAt: this.broker.clock.uptime() });
    // The oldest is closed. If the newest were refused instead, idle sockets could keep every new client out.
    if (this.open.size > this.max) this.drop(this.open.keys().next().value as Socket | string);
    if (!this.alarm) this.dropOverdue();
  }

  finish(socket: Socket): void {
    const accepted = this.remove(this.keyOf(socket));
    if (accepted) this.sockets.replace(accepted, socket);
  }

  dropAll(): void {
    this.alarm?.cancel();
    for (const key of this.open.keys()) this.drop(key);
  }

  private dropOverdue(): void {
    const { clock, settings } = this.broker;
    this.alarm = undefined;
    for (const [key, { startedAt }] of this.open) {
      const leftMs = startedAt + settings.limits.connectTimeout - clock.uptime();
      if (leftMs > 0) {
        this.alarm = clock.after(leftMs, () => this.dropOverdue());
        return;
      }
      this.drop(key);
    }
  }

  private drop(key: Socket | string): void {
    this.remove(key)?.destroy();
  }

  private remove(key: Socket | string): Socket | undefined {
    const handshake = this.open.get(key);
    this.open.delete(key);
    return handshake?.socket.off('close', handshake.forget);
  }

  /** A TLS handshake ends with a different socket object from the one it began with, so the two are matched by address. */
  private keyOf(socket: Socket): Socket | string {
    return this.secure ? `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}` : socket;
  }
}
