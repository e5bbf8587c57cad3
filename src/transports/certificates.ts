import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import type { Settings, TlsFiles } from '../config/settings.ts';
import { OperatorError } from '../runtime/errors.ts';

export const LISTENER_NAMES = ['ws', 'tcp', 'http'] as const;
export type ListenerName = (typeof LISTENER_NAMES)[number];

export interface Certificate {
  cert: Buffer;
  key: Buffer;
}

export type Certificates = Partial<Record<ListenerName, Certificate>>;

/** Reads and tries every listener's certificate, so that a bad one is found before any is put to use. */
export async function loadCertificates(settings: Settings): Promise<Certificates> {
  const certificates: Certificates = {};
  for (const name of LISTENER_NAMES) {
    const { port, tls } = settings[name];
    if (port !== false && tls) certificates[name] = await load(name, tls);
  }
  return certificates;
}

async function load(name: ListenerName, files: TlsFiles): Promise<Certificate> {
  try {
    const certificate = { cert: await readFile(files.cert), key: await readFile(files.key) };
    createSecureContext(certificate);
    const leaf = new X509Certificate(certificate.cert);
    // OpenSSL lets a key of another type than the certificate's pass, and then fails every handshake.
    if (!leaf.checkPrivateKey(createPrivateKey(certificate.key))) throw new Error('the key is for another certificate');
    return certificate;
  } catch (error) {
    throw new OperatorError(
      `${name}.tls cannot be used (${(error as Error).message}). ${files.cert} and ${files.key} must be a PEM certificate and its unencrypted key, which this user can read.`,
    );
  }
}
