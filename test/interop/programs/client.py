# stomp.py, with its default of STOMP 1.1. See ../languages.test.ts.
import queue
import sys

import stomp

PORT, SCENARIO = sys.argv[1:]


class Client(stomp.ConnectionListener):
    def __init__(self, headers=None):
        self.messages = queue.Queue()
        self.receipts = queue.Queue()
        self.connection = stomp.Connection([("127.0.0.1", int(PORT))])
        self.connection.set_listener("", self)
        self.connection.connect(wait=True, headers=headers)

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self.receipts.put(frame)

    def on_error(self, frame):
        print(frame, file=sys.stderr)

    def subscribe(self, destination, headers=None):
        self.connection.subscribe(destination, "1", "client-individual", headers)

    def take(self, transaction=None):
        frame = self.messages.get(timeout=30)
        print(frame.body)
        self.connection.ack(frame.headers["message-id"], "1", transaction)

    def finish(self):
        self.connection.disconnect(receipt="bye")
        self.receipts.get(timeout=30)


def produce(destination, count):
    client = Client()
    for n in range(1, count + 1):
        client.connection.send(destination, f"折扣 {n}")
    client.finish()


def consume(client, destination, count, headers=None):
    client.subscribe(destination, headers)
    for _ in range(count):
        client.take()
    client.finish()


def backlog():
    produce("/queue/in", 200)
    consume(Client(), "/queue/in", 200)


def transaction():
    produce("/queue/in", 1)
    client = Client()
    client.subscribe("/queue/in")
    for ending in ["abort", "commit"]:
        client.connection.begin(ending)
        client.take(ending)
        client.connection.send("/queue/out", ending, transaction=ending)
        getattr(client.connection, ending)(ending)
    client.finish()


def durable():
    name = {"activemq.subscriptionName": "prices"}
    consume(Client({"client-id": "shop"}), "/topic/prices", 0, name)
    produce("/topic/prices", 3)
    consume(Client({"client-id": "shop"}), "/topic/prices", 3, name)


globals()[SCENARIO]()
