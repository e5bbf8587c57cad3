# The image's own config: one broker, with its messages in the volume /app/data.
# Mount yours over /app/hoofbeat.yaml. docs/configuration.md has every key.
host: 0.0.0.0
http:
  host: 0.0.0.0
auth:
  users:
    - { name: admin, password: "${ADMIN_PASSWORD}", groups: [admins] }
