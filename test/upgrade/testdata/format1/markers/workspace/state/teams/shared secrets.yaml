
variables:
  vendor_token: ${env:VENDOR_TOKEN}
  dsn: {value: hunter-dsn, secret: true}
connections:
  warehouse:
    type: postgres
    host: db.internal
    schema: sales
    login: etl
    password: ${env:DB_PASSWORD}
    extra: {sslmode: require, private_key: "${env:VENDOR_TOKEN}"}
  partner: {type: http, host: partner.example.com, password: "${env:DB_PASSWORD}", drift: keep}
