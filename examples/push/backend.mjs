// A shop's backend. It gives each logged-in customer a token for the broker, and tells them when their order is taken.
import { createServer } from 'node:http';
import { connect } from 'hoofbeat/client';
import { SignJWT } from 'jose';

const { BROKER_URL = 'ws://localhost:61614', PORT = '3000', JWT_SECRET, SHOP_PASSWORD } = process.env;
if (!JWT_SECRET || !SHOP_PASSWORD) throw new Error('Set JWT_SECRET and SHOP_PASSWORD, as for the broker.');

// Stands in for your site's own sessions. The user's name must come from there, and never from the request itself.
const sessions = new Map([
  ['session=of-ann', 'ann@shop.example'],
  ['session=of-bob', 'bob@shop.example'],
]);

const broker = await connect(BROKER_URL, { login: 'shop', passcode: SHOP_PASSWORD });

function mintToken(user) {
  return new SignJWT()
    .setProtectedHeader({ alg: 'HS256' })
    .setSubject(user)
    .setAudience('hoofbeat')
    .setIssuedAt()
    .setExpirationTime('15m')
    .sign(new TextEncoder().encode(JWT_SECRET));
}

async function answer({ method, url, headers }) {
  const user = sessions.get(headers.cookie);
  if (!user) return [401, 'Log in first'];
  if (method === 'GET' && url === '/token') return [200, await mintToken(user)];
  if (method === 'POST' && url === '/orders') {
    await broker.send(`/user/${encodeURIComponent(user)}/topic/alerts`, 'Thank you, your order is on its way');
    return [202, 'Ordered'];
  }
  return [404, 'Not found'];
}

const server = createServer(async (request, response) => {
  const [status, text] = await answer(request).catch((error) => {
    console.error(error);
    return [503, 'Try again later'];
  });
  response.writeHead(status, { 'Content-Type': 'text/plain', 'Cache-Control': 'no-store' }).end(text);
});
server.listen(Number(PORT), '127.0.0.1', () => console.log(`Listening on http://127.0.0.1:${server.address().port}`));
