# What the scenarios run against. ${shared} is a folder with the vault, the token and certificates.

token: conformance-token-0123456789

# The flags of each host. All serve the folder `blocks`.
hosts:
  main:
    - --listen=unix:${shared}/host.sock
    - --token-file=${shared}/token
    - --vault=${shared}/vault
    - --key-file=${shared}/key
    - --max-request-size=12MiB
    - --max-output-size=12MiB
    - --max-file-size=6MiB
    - --scratch-dir=${shared}/scratch
  tls:
    - --token-file=${shared}/token
    - --tls-cert=${shared}/host.pem
    - --tls-key=${shared}/host.key
  mutual:
    - --tls-cert=${shared}/host.pem
    - --tls-key=${shared}/host.key
    - --tls-client-ca=${shared}/ca.pem
  small:
    - --max-runs=1
    - --drain-seconds=0
  callers:
    - --config=${shared}/callers.toml
    - --vault=${shared}/writable/vault
    - --key-file=${shared}/writable/key
  durable:
    - --state=sqlite:${shared}/runs.sqlite
  forgetful:
    - --drain-seconds=600

# The callers of the host `callers`, whose vault starts empty.
callers:
  manager: {token: conformance-token-0123456789, manage_credentials: true}
  limited: {token: limited-token-0123456789, blocks: [EchoBlock], approve: false}

# ${issuer} is a server on loopback that answers 503.
vault:
  example-key: {provider: example, type: api_key, fields: {api_key: abcdefgh-12345678}}
  other-key: {provider: other, type: api_key, fields: {api_key: zzzzzzzz-00000000}}
  token-expired:
    provider: example
    type: oauth2
    fields: {access_token: expired-token, access_token_expires_at: 1000}
  token-issuer-down:
    provider: example
    type: oauth2
    fields:
      access_token: expired-token
      access_token_expires_at: 1000
      refresh_token: refresh-token
      token_url: ${issuer}/token
      client_id: conformance
      client_secret: client-secret

# Texts too long to write out. In a scenario, ${ten_mb} is 10,000,000 bytes of UTF-8.
texts:
  ten_mb: {repeat: "aé€🧱", times: 1000000}
  thirteen_mb: {repeat: "x", times: 13000000}
  seventeen_mb: {repeat: "x", times: 17000000}
  hundred_kb: {repeat: "x", times: 100000}

# Files of random bytes in ${shared}, with their sizes. ${large_sha256} is the hash of large.bin.
files:
  empty.bin: 0
  größe.txt: 11
  even.bin: 1048576
  large.bin: 5000001
  huge.bin: 20000000
