// node examples/send.mjs [TEXT] [DESTINATION]
import { connect } from 'hoofbeat/client';

const [text = '20% off all saddles until midnight', destination = '/topic/shopping-discount'] = process.argv.slice(2);

const client = await connect(process.env.BROKER_URL ?? 'ws://localhost:61614', { connectTimeout: 5000 });
await client.send(destination, text);
console.log(`Sent to ${destination}`);
await client.close();
