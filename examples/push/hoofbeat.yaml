auth:
  users:
    - { name: shop, password: "${SHOP_PASSWORD}", groups: [services] }
  jwt:
    secret: "${JWT_SECRET}"
    audience: hoofbeat
  rules:
    # Customers need no rule to read their own messages, and have none that lets them write.
    - { match: /user/topic/alerts, write: [services] }
