import { join } from 'node:path';
import { importActiveMq } from '../../src/config/activemq/import.ts';
import { parseAddress } from '../../src/names/address.ts';
import { Policies } from '../../src/policy/policies.ts';
import { folderWith, loadYaml } from './files.ts';

/** Imports the XML and loads the result, as its user would. */
export async function imported(xml, env = {}) {
  const { yaml, notCarried } = await importActiveMq(join(folderWith({ 'a.xml': xml }), 'a.xml'));
  const settings = await loadYaml(yaml, { env });
  const policies = new Policies(settings);
  return {
    yaml,
    notCarried,
    notes: notCarried.join('\n'),
    settings,
    policyFor: (name) => policies.for(parseAddress(name)),
  };
}

export const within = (path, inner) => path.split(' ').reduceRight((xml, name) => `<${name}>${xml}</${name}>`, inner);
