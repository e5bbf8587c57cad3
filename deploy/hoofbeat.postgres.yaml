# The config of each broker in compose.yaml.
host: 0.0.0.0
http:
  host: 0.0.0.0
store:
  postgres: ${DATABASE_URL}
auth:
  users:
    - { name: admin, password: "${ADMIN_PASSWORD}", groups: [admins] }
