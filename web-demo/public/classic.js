// On your own site this is one line: const url = 'ws://localhost:61614/stomp';
const { wsPort, secure, path = '/stomp' } = await (await fetch('config.json')).json();
const url = `${secure ? 'wss' : 'ws'}://${location.hostname}:${wsPort}${path}`;

const status = document.getElementById('status');
const client = Stomp.client(url);

function onConnect() {
  client.subscribe('/topic/shopping-discount', (message) => {
    const item = document.createElement('li');
    item.textContent = message.body; // Never innerHTML: the body is whatever the sender wrote.
    document.getElementById('offers').prepend(item);
  });
  status.textContent = 'Listening on /topic/shopping-discount';
}

client.connect('admin', 'admin', onConnect, (error) => {
  status.textContent = error.headers?.message ?? error;
});
