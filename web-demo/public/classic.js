// On your own site this is one line: const url = 'ws://localhost:61614/stomp';
const { wsPort, secure, isShared, path = '/stomp' } = await (await fetch('config.json')).json();
const ownPort = `${secure ? 'wss' : 'ws'}://${location.hostname}:${wsPort}`;
const url = (isShared ? location.origin.replace('http', 'ws') : ownPort) + path;

const status = document.getElementById('status');
let lastId;

function show(message) {
  lastId = message.headers['message-id'];
  const item = document.createElement('li');
  item.textContent = message.body; // Never innerHTML: the body is whatever the sender wrote.
  document.getElementById('offers').prepend(item);
}

// A classic client serves for one connection, so each try makes a new one.
function connect() {
  const client = Stomp.client(url);

  function onConnect() {
    // The topic's history supplies what the page has missed.
    const from = lastId ? { 'last-message-id': lastId } : { 'activemq.retroactive': true };
    client.subscribe('/topic/shopping-discount', show, from);
    status.textContent = 'Listening on /topic/shopping-discount';
  }

  // It is called with an ERROR frame, if there is one, and then with a text when the socket closes.
  function onError(error) {
    if (!error.headers) {
      status.textContent = 'The connection is lost. Trying again…';
      setTimeout(connect, 1000);
    } else if (['login-failed', 'forbidden'].includes(error.headers.code)) {
      status.textContent = error.headers.message;
      client.disconnect();
    }
  }

  client.connect('admin', 'admin', onConnect, onError);
}

connect();
