# yaml-language-server: $schema=./hoofbeat.schema.json
#
# Copy this to hoofbeat.yaml and keep what you need: every key is optional. docs/configuration.md lists them all.
# Times are milliseconds. ${NAME} reads the environment. Relative paths start from this file's folder.

data: ./data
logLevel: info

# Where clients connect. Any host but loopback needs an auth section.
host: 127.0.0.1
tcp:
  port: 61613
ws:
  port: 61614
  # tls: { cert: ./fullchain.pem, key: ./privkey.pem }
# The console, API and metrics. They keep their own host, so that opening the broker to clients does not expose them.
http:
  host: 127.0.0.1
  port: 8161

# Every matching entry applies, and the more specific wins, field by field.
destinations:
  # Three deliveries, 500 and 1000 ms apart, and then to a queue such as DLQ.orders.eu.
  - match: /queue/orders.>
    redelivery:
      maximumRedeliveries: 2
      initialRedeliveryDelay: 500
      useExponentialBackOff: true
      backOffMultiplier: 2
    deadLetter:
      strategy: individual
      queuePrefix: DLQ.
    ackTimeout: 60000 # take a message back from a worker that hangs
    maxMessages: 1000000 # scheduled messages count too

  # The same, but nothing passes a message that waits for its retry.
  - match: /queue/orders.ledger
    redelivery:
      nonBlockingRedelivery: false

  # A page that reconnects within five minutes gets what it missed.
  - match: /topic/news.>
    history:
      messages: 100
      maxAge: 300000

# Dead letters from these sources are dropped instead of kept.
discardDeadLetters:
  dropOnly: ['telemetry\..*']

limits:
  maxFrameBytes: 16777216 # 16 MiB
  memoryBytes: 268435456 # 256 MiB; backlogs go to disk. docs/limits.md says what counts

# With auth, all that no rule allows is refused. The group admins may do anything.
# auth:
#   users:
#     - { name: shop, password: '${SHOP_PASSWORD}', groups: [services] }
#     - { name: root, passwordHash: '${ROOT_HASH}', groups: [admins] } # from: hoofbeat hash-password
#   jwt:
#     secret: ${JWT_SECRET} # or publicKey, or jwksUrl with audience
#     adminGroups: [operators] # no other token is an admin
#   rules:
#     - { match: /queue/orders.>, read: [services], write: [services] }
#     - { match: /topic/news.>, read: [everyone], write: [services] }
#     - { match: /user/queue/>, write: [services] }
#   quotas: # holders of tokens and anonymous clients are visitors, who have a quota by default. -1 is no limit
#     - { group: visitors, connections: 20 }
#     - { group: services, connections: -1, framesPerSecond: -1, bytesPerSecond: -1, schedules: -1 }

# allowedOrigins: ['https://shop.example']

# More processes on this machine take the clients, so that the broker uses more than one core.
workers: 0

# Brokers that name the same database share the clients, and take over from each other.
# store:
#   postgres: ${DATABASE_URL}
#   leaseMs: 5000
