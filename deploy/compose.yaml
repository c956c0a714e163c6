# One host on this machine. docs/deploying.md says how to make the files that it mounts.
name: blockhost

services:
  blockhost:
    image: localhost/blockhost
    build:
      context: ..
      additional_contexts:
        blocks: ${BLOCKS:-../blocks}
    # Compose mounts files with their owner and mode, and the key is private to its owner.
    user: ${RUN_AS:?set it to the UID:GID that owns deploy/secrets and deploy/vault}
    environment:
      BLOCKHOST_TOKEN_FILE: /run/secrets/token
      BLOCKHOST_VAULT: /vault/secrets.vault
      BLOCKHOST_KEY_FILE: /run/secrets/vault.key
      BLOCKHOST_WORKERS: "2"
      BLOCKHOST_MAX_WORKERS: "4"
      BLOCKHOST_WORKER_MEMORY: 384MiB
      BLOCKHOST_MAX_REQUEST_SIZE: 16MiB
      BLOCKHOST_MAX_REQUEST_MEMORY: 192MiB
      BLOCKHOST_MAX_OUTPUT_SIZE: 32MiB
      BLOCKHOST_DRAIN_SECONDS: "20"
      BLOCKHOST_STRICT: "true"
    ports:
      - 127.0.0.1:50051:50051
    secrets:
      - token
      - vault.key
    volumes:
      # The folder and not the file, so that the host sees updates and can save OAuth2 refreshes.
      - ./vault:/vault
    tmpfs:
      - /tmp:size=256m
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # 4 workers of 384 MiB, 512 MiB for the front, and /tmp.
    mem_limit: 2304m
    stop_grace_period: 40s
    restart: unless-stopped

secrets:
  token:
    file: secrets/token
  vault.key:
    file: secrets/vault.key
