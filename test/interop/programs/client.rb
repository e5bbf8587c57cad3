# Ruby's stomp gem, with STOMP 1.2. See ../languages.test.ts.
require 'stomp'

PORT, SCENARIO = ARGV
Thread.abort_on_exception = true

def connect(headers = {})
  Stomp::Client.new(
    hosts: [{ host: '127.0.0.1', port: PORT.to_i }],
    reliable: false,
    connect_headers: { 'accept-version' => '1.2', 'host' => 'localhost' }.merge(headers)
  )
end

# Waits for the receipt of a frame that is sent after all earlier ones, and disconnects.
def finish(client)
  confirmed = Queue.new
  client.publish('/topic/unread', '') { confirmed << true }
  confirmed.pop
  client.close
end

def produce(destination, count)
  client = connect
  1.upto(count) { |n| client.publish(destination, "折扣 #{n}") }
  finish(client)
end

def consume(client, destination, count, headers = {})
  messages = Queue.new
  client.subscribe(destination, headers.merge(ack: 'client-individual')) { |message| messages << message }
  count.times do
    message = messages.pop
    puts message.body
    block_given? ? yield(message) : client.ack(message)
  end
  finish(client)
end

def backlog
  produce('/queue/in', 200)
  consume(connect, '/queue/in', 200)
end

# After an abort the gem does not wait for the broker. It hands the same message to the listener again.
def transaction
  produce('/queue/in', 1)
  client = connect
  endings = %w[abort commit]
  consume(client, '/queue/in', 2) do |message|
    ending = endings.shift
    client.begin(ending)
    client.ack(message, transaction: ending)
    client.publish('/queue/out', ending, transaction: ending)
    client.public_send(ending, ending)
  end
end

def durable
  name = { 'activemq.subscriptionName' => 'prices' }
  consume(connect('client-id' => 'shop'), '/topic/prices', 0, name)
  produce('/topic/prices', 3)
  consume(connect('client-id' => 'shop'), '/topic/prices', 3, name)
end

send(SCENARIO)
