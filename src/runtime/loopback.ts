import { BlockList, isIP } from 'node:net';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Whether a host name or an IP address can only mean this machine. */
export function isLoopback(host: string | undefined = ''): boolean {
  // A shortcut for the usual address: BlockList.check takes about a tenth of an HTTP request's time.
  if (host === '127.0.0.1') return true;
  const family = isIP(host);
  return family === 0 ? host === 'localhost' : LOOPBACK.check(host, family === 4 ? 'ipv4' : 'ipv6');
}
