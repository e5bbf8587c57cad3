import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { loadYaml } from '../config/files.ts';

const read = (file: string) => readFileSync(join('deploy', file), 'utf8');
const env = { ADMIN_PASSWORD: 'a-password', DATABASE_URL: 'postgres://db/app' };

test("the Compose file's mounts exist, and its brokers get all that their config needs", async () => {
  const { services } = parse(read('compose.yaml'));
  const mounted = Object.values(services).flatMap(({ volumes }) => volumes.map((volume) => volume.split(':')[0]));
  expect(mounted.filter((path) => path.startsWith('.') && !existsSync(join('deploy', path)))).toEqual([]);
  const { environment, volumes, stop_grace_period } = services['broker-a'];
  expect(Object.keys(environment)).toEqual(Object.keys(env));
  const { drainMs } = await loadYaml(read(volumes[0].split(':')[0]), { env });
  expect(Number.parseInt(stop_grace_period, 10) * 1000).toBeGreaterThan(2 * drainMs);
});

test("the Kubernetes ConfigMap loads, and its ports are the container's", async () => {
  const [configMap, deployment] = parseAllDocuments(read('kubernetes.yaml')).map((document) => document.toJS());
  const settings = await loadYaml(configMap.data['hoofbeat.yaml'], { env });
  const { containers, terminationGracePeriodSeconds } = deployment.spec.template.spec;
  const ports = containers[0].ports.map(({ name, containerPort }) => [name, containerPort]);
  expect(ports).toEqual(['ws', 'tcp', 'http', 'cluster'].map((name) => [name, settings[name].port]));
  expect(terminationGracePeriodSeconds * 1000).toBeGreaterThan(2 * settings.drainMs);
});
