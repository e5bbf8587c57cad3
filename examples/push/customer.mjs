// node examples/push/customer.mjs [ann|bob]
// What a customer's page does. In a browser the code is the same, except that the cookie goes along by itself.
import { connect } from 'hoofbeat/client';

const { BROKER_URL = 'ws://localhost:61614', BACKEND_URL = 'http://127.0.0.1:3000' } = process.env;
const cookie = `session=of-${process.argv[2] ?? 'ann'}`;

async function token() {
  const response = await fetch(`${BACKEND_URL}/token`, { headers: { cookie } });
  if (!response.ok) throw new Error(`The backend answered ${response.status}`);
  return response.text();
}

const client = await connect(BROKER_URL, { token });
await client.listen('/user/topic/alerts', (message) => console.log(message.body), {
  onGap: () => console.log('Some alerts may have been missed. A page would reload its orders here.'),
});
console.log('Waiting for alerts');
