# What every client must do. README.md explains the keys.

# Streaming

outputs arrive in order:
  request: {op: stream, block: CountBlock, input_json: '{"limit": 3}'}
  outputs: [[even, "0"], [odd, "1"], [even, "2"]]
  end: {run_id: {matches: .+}, usage: {output_count: 3}}

an output arrives while the block still runs:
  request: {op: stream, block: WaitBlock, input_json: &wait '{"folder": "${folder}"}'}
  when: {output: open_gate}
  outputs: [[value, '"before"'], [value, '"after"']]
  block_was: finished

outputs are collected by pin:
  request: {op: run, block: CountBlock, input_json: '{"limit": 5}'}
  end: {pins: {even: ["0", "2", "4"], odd: ["1", "3"]}, run_id: {matches: .+}, usage: {output_count: 5}}

a long stream loses nothing:
  request: {op: run, block: CountBlock, input_json: '{"limit": 20000}'}
  end: {pins: {even: {length: 10000}, odd: {length: 10000}}}

a run may have no output:
  request: {op: run, block: CountBlock, input_json: '{"limit": 0}'}
  end: {pins: {}, usage: {output_count: 0}}

a block is found by id and needs no input:
  request: {op: stream, block: c0f0c0f0-0000-4000-8000-000000000001}
  outputs: [[value, "null"]]

usage has the credits:
  request: {op: run, block: DivideBlock, input_json: '{"a": 7, "b": 2}'}
  end: {pins: {value: ["3"]}, usage: {credits: 3, output_count: 1}}

the context reaches the block:
  request:
    op: stream
    block: ContextBlock
    options:
      context:
        {graph_id: g, graph_version: 7, node_id: n, graph_exec_id: ge, node_exec_id: ne, user_id: u, user_timezone: Asia/Tokyo}
  outputs: [[value, '["g",7,"n","ge","ne","u","Asia/Tokyo"]']]

an approved sensitive action runs:
  request: {op: stream, block: SensitiveBlock, options: {approved: true}}
  outputs: [[value, '"done"']]

validate_only does not call the block:
  request: {op: stream, block: DivideBlock, input_json: '{"a": 1, "b": 0}', options: {validate_only: true}}
  outputs: []

# Values

raw text is exact:
  request: {op: stream, block: EchoBlock, input_json: '{"value": [1.0, 9007199254740993, {"b": 1, "a": 2}]}'}
  outputs: [[value, '[1.0,9007199254740993,{"b":1,"a":2}]']]

big integers stay exact as native values:
  request:
    op: stream
    block: EchoBlock
    native: true
    input_json: '{"value": {"n": [9007199254740993, -9223372036854775809, 123456789012345678901234567890]}}'
  outputs: [[value, '{"n":[9007199254740993,-9223372036854775809,123456789012345678901234567890]}']]

a big integer is computed with:
  request: {op: run, block: DivideBlock, native: true, input_json: '{"a": 18014398509481986, "b": 2}'}
  end: {pins: {value: ["9007199254740993"]}}

digits in a string stay a string:
  request: {op: stream, block: EchoBlock, native: true, input_json: '{"value": ["9007199254740993", "\"12345678901234567890", 0.5, true, null]}'}
  outputs: [[value, '["9007199254740993","\"12345678901234567890",0.5,true,null]']]

unicode survives as native values:
  request:
    op: stream
    block: EchoBlock
    native: true
    input_json: '{"value": {"größe": "日本語 🧱 \ud83e\uddf1 שלום \u0000\n\\<&>"}}'
  outputs: [[value, '{"größe":"日本語 🧱 🧱 שלום \u0000\n\\<&>"}']]

a 10 MB value is joined:
  request: {op: stream, block: RepeatBlock, input_json: '{"text": "aé€🧱", "times": 1000000}'}
  outputs: [[value, '"${ten_mb}"'], [value, '"end"']]
  end: {usage: {output_count: 2}}

a 10 MB input is sent:
  request: {op: run, block: EchoBlock, native: true, input_json: '{"value": "${ten_mb}"}'}
  end: {pins: {value: ['"${ten_mb}"']}}

# Logs and heartbeats

logs reach the callback:
  request: {op: stream, block: LogBlock, options: {log_level: DEBUG}}
  outputs: [[value, "1"]]
  logs: [[DEBUG, detail], [INFO, größe 🧱], [WARNING, odd], [ERROR, bad]]

logs start at the chosen level:
  request: {op: run, block: LogBlock, options: {log_level: WARNING}}
  logs: [[WARNING, odd], [ERROR, bad]]

heartbeats reach the callback:
  request: {op: run, block: WaitBlock, input_json: *wait, options: {heartbeat_ms: 20}}
  when: {heartbeat: open_gate}
  block_was: finished

# Error frames

INVALID_INPUT lists the violations:
  request: {op: stream, block: DivideBlock, input_json: '{"a": "banana", "b": 3.9}'}
  error:
    kind: run
    code: INVALID_INPUT
    block_started: false
    retryable: false
    violations: [{path: /a, message: {matches: .+}}, {path: /b}]

INVALID_INPUT for text that is no JSON:
  request: {op: run, block: EchoBlock, input_json: '{"value": '}
  error: {kind: run, code: INVALID_INPUT}

SCHEMA_MISMATCH:
  request: {op: run, block: EchoBlock, options: {schema_digest: stale}}
  error: {kind: run, code: SCHEMA_MISMATCH, block_started: false}

BLOCK_DISABLED:
  request: {op: run, block: DisabledBlock}
  error: {kind: run, code: BLOCK_DISABLED, block_started: false}

APPROVAL_REQUIRED:
  request: {op: run, block: SensitiveBlock}
  error: {kind: run, code: APPROVAL_REQUIRED, block_started: false}

BLOCK_FAILED:
  request: {op: run, block: DivideBlock, input_json: '{"a": 1, "b": 0}'}
  error: {kind: run, code: BLOCK_FAILED, message: {matches: the divisor is 0}, block_started: true}

BLOCK_EXCEPTION keeps the earlier outputs:
  request: {op: stream, block: FailBlock, input_json: '{"how": "raise"}'}
  outputs: [[value, '"before"']]
  error: {kind: run, code: BLOCK_EXCEPTION, exception_type: KeyError, message: {matches: größe 🧱}}

a retryable error frame is not retried:
  request: {op: stream, block: FailBlock, input_json: '{"how": "disconnect"}'}
  outputs: [[value, '"before"']]
  error: {kind: run, code: BLOCK_EXCEPTION, retryable: true, retry_after_ms: 0, block_started: true}

an error frame says how long to wait:
  request: {op: stream, block: FailBlock, input_json: '{"how": "busy"}'}
  outputs: [[value, '"before"']]
  error: {kind: run, code: BLOCK_FAILED, retryable: true, retry_after_ms: 7250}

INVALID_OUTPUT:
  request: {op: stream, block: FailBlock, input_json: '{"how": "wrong_pin"}'}
  outputs: [[value, '"before"']]
  error: {kind: run, code: INVALID_OUTPUT}

RESOURCE_LIMIT:
  request: {op: stream, block: RepeatBlock, input_json: '{"text": "x", "times": 13000000}'}
  outputs: []
  error: {kind: run, code: RESOURCE_LIMIT}

WORKER_LOST:
  request: {op: stream, block: FailBlock, input_json: '{"how": "crash"}'}
  outputs: [[value, '"before"']]
  error: {kind: run, code: WORKER_LOST, block_started: true}

TIMEOUT:
  request: {op: run, block: WaitBlock, input_json: *wait, options: {timeout_ms: 300}}
  error: {kind: run, code: TIMEOUT}
  block_was: cancelled

INTERNAL:
  request: {op: run, block: Any}
  script: [{frames: [&started {started: {run_id: r1}}, {error: {code: ERROR_CODE_INTERNAL, message: a bug}}]}]
  error: {kind: run, code: INTERNAL, message: a bug}

# Cancellation and deadlines

leaving the loop cancels the run:
  request: {op: stream, block: WaitBlock, input_json: *wait, leave_after: 1}
  outputs: [[value, '"before"']]
  block_was: cancelled

aborting cancels the run:
  request: {op: stream, block: WaitBlock, input_json: *wait, abort_after: 1}
  error: {kind: status, status: CANCELLED}
  block_was: cancelled

the deadline cancels the run:
  request: {op: run, block: WaitBlock, input_json: *wait, options: {deadline_ms: 300}}
  error: {kind: status, status: DEADLINE_EXCEEDED, refused: false}
  block_was: cancelled

# Credentials

a vault credential reaches the block and is redacted:
  request: {op: stream, block: KeyBlock, options: {credentials: {credentials: example-key}}}
  outputs: &key_outputs [[value, '"87654321-hgfedcba"'], [value, '"[REDACTED]"', redacted]]

a missing credential is INVALID_INPUT:
  request: {op: run, block: KeyBlock}
  error: {kind: run, code: INVALID_INPUT}

CREDENTIAL_NOT_FOUND:
  request: {op: run, block: KeyBlock, options: {credentials: {credentials: nobody}}}
  error: {kind: run, code: CREDENTIAL_NOT_FOUND, block_started: false}

CREDENTIAL_REJECTED:
  request: {op: run, block: KeyBlock, options: {credentials: {credentials: other-key}}}
  error: {kind: run, code: CREDENTIAL_REJECTED, block_started: false}

CREDENTIAL_EXPIRED:
  request: {op: run, block: KeyBlock, options: {credentials: {credentials: token-expired}}}
  error: {kind: run, code: CREDENTIAL_EXPIRED, retryable: false}

CREDENTIAL_UNAVAILABLE:
  request: {op: run, block: KeyBlock, options: {credentials: {credentials: token-issuer-down}}}
  error: {kind: run, code: CREDENTIAL_UNAVAILABLE, retryable: true, block_started: false}

# The catalogue

blocks are listed through all pages:
  request: {op: list_blocks, page_size: 2}
  end:
    blocks:
      [ContextBlock, CopyBlock, CountBlock, DisabledBlock, DivideBlock, EchoBlock, FailBlock, KeyBlock, LogBlock, RepeatBlock, SensitiveBlock, StepBlock, WaitBlock]
    load_failures: [{matches: broken.py}]

a category holds on every page:
  request: {op: list_blocks, page_size: 1, category: LOGIC}
  end: {blocks: [CountBlock, DivideBlock]}

a query narrows the list:
  request: {op: list_blocks, query: divides integers}
  end: {blocks: [DivideBlock]}

one block is described:
  request: {op: get_block, block: EchoBlock}
  end: {id: c0f0c0f0-0000-4000-8000-000000000001, name: EchoBlock, schema_digest: {matches: .+}}

a description has the limits, the environment and the webhook:
  request: {op: get_block, block: Any}
  script: [{block: {limits: {rate: 5/s}, environment: numpy1, webhook: {provider: github}}}]
  end: {rate: 5/s, environment: numpy1, webhook_provider: github}

credentials are listed through all pages:
  request: {op: list_credentials, page_size: 3}
  end: {credentials: [example-key, other-key, token-expired, token-issuer-down]}

credentials are narrowed to a block:
  request: {op: list_credentials, block: EchoBlock}
  end: {credentials: []}

# Connections

a unix socket works:
  request: {op: stream, block: EchoBlock, connect: {address: "unix:${shared}/host.sock"}}
  outputs: [[value, "null"]]

a missing token is refused:
  request: {op: list_blocks, connect: {token: null}}
  error: &unauthenticated {kind: status, status: UNAUTHENTICATED, refused: true}

a wrong token is refused:
  request: {op: stream, block: EchoBlock, connect: {token: wrong}}
  error: *unauthenticated

TLS works with a token:
  host: tls
  request: {op: stream, block: EchoBlock, connect: {tls: {ca: "${shared}/ca.pem"}}}
  outputs: [[value, "null"]]

TLS does not trust a stranger:
  host: tls
  request: {op: run, block: EchoBlock, connect: {tls: {ca: "${shared}/stranger.pem"}}}
  error: &not_sent {kind: status, status: UNAVAILABLE, refused: false, not_sent: true}

mutual TLS works:
  host: mutual
  request:
    op: stream
    block: EchoBlock
    connect: {token: null, tls: {ca: "${shared}/ca.pem", cert: "${shared}/client.pem", key: "${shared}/client.key"}}
  outputs: [[value, "null"]]

PEM files may have a byte order mark and CRLF:
  host: mutual
  request:
    op: stream
    block: EchoBlock
    connect:
      tls: {ca: "${shared}/windows-ca.pem", cert: "${shared}/windows-client.pem", key: "${shared}/windows-client.key"}
  outputs: [[value, "null"]]

mutual TLS needs a certificate:
  host: mutual
  request: {op: run, block: EchoBlock, connect: {tls: {ca: "${shared}/ca.pem"}}}
  error: &unreachable {kind: status, status: UNAVAILABLE, refused: false}

an absent host is an error:
  request: {op: run, block: EchoBlock, connect: &absent {address: "unix:${folder}/nobody.sock"}}
  error: *not_sent

# Refusals and retries

an unknown block is refused with a suggestion:
  request: {op: stream, block: EkhoBlock}
  error: &not_found {kind: status, status: NOT_FOUND, refused: true, message: {matches: EchoBlock}}

an unknown block cannot be described:
  request: {op: get_block, block: EkhoBlock}
  error: *not_found

too large a request is refused:
  request: {op: run, block: EchoBlock, input_json: '{"value": "${thirteen_mb}"}'}
  error: {kind: status, status: RESOURCE_EXHAUSTED}

a full host refuses:
  host: small
  slot_taken: always
  request: {op: run, block: EchoBlock, connect: {retries: 1}}
  error: &full {kind: status, status: UNAVAILABLE, refused: true}

a full host is called again until it has room:
  host: small
  slot_taken: briefly
  request: {op: stream, block: EchoBlock, connect: {retries: 30}}
  outputs: [[value, "null"]]

a refused run is repeated by default:
  request: {op: stream, block: Any}
  script:
    - &busy {status: UNAVAILABLE, refused: true}
    - *busy
    - *busy
    - &fine {frames: [*started, &one {output: {name: value, value_json: "1"}}, &done {done: {}}]}
  outputs: [[value, "1"]]

a refused listing is repeated:
  request: {op: list_blocks}
  script: [*busy, {blocks: [{name: Any}]}]
  end: {blocks: [Any]}

retries are bounded:
  request: {op: run, block: Any, connect: {retries: 2}}
  script: [*busy, *busy, *busy]
  error: *full

retries can be turned off:
  request: {op: run, block: Any, connect: {retries: 0}}
  script: [*busy]
  error: *full

UNAVAILABLE without the trailer is not repeated:
  request: {op: run, block: Any}
  script: [{status: UNAVAILABLE}]
  error: &unknown {kind: status, status: UNAVAILABLE, refused: false, not_sent: false}

a run that breaks off is not repeated:
  request: {op: stream, block: Any}
  script: [&breaks_off {frames: [*started, *one], status: UNAVAILABLE}]
  outputs: [[value, "1"]]
  error: *unknown

a lasting refusal is not repeated:
  request: {op: run, block: Any}
  script: [{status: INVALID_ARGUMENT, refused: true}]
  error: {kind: status, status: INVALID_ARGUMENT, refused: true}

# This ends the host, so it comes after the others that use it.
SHUTTING_DOWN:
  host: small
  request: {op: stream, block: WaitBlock, input_json: *wait}
  when: {output: stop_host}
  error: {kind: run, code: SHUTTING_DOWN, retryable: true}

# What today's host never sends

an unknown frame kind is skipped:
  request: {op: stream, block: Any}
  script: [{frames: [*started, unknown, *one, {}, *done]}]
  outputs: [[value, "1"]]

an unknown error code reads as INTERNAL:
  request: {op: run, block: Any}
  script: [{frames: [*started, {error: {code: 999, message: from the future}}]}]
  error: {kind: run, code: INTERNAL, message: from the future}

a stream with no final frame is an error:
  request: {op: stream, block: Any}
  script: [{frames: [*started, *one]}]
  outputs: [[value, "1"]]
  error: {kind: incomplete}

# In a session, this means that the start was never carried out.
an empty stream is an error:
  only: calls
  request: {op: run, block: Any}
  script: [{}]
  error: {kind: incomplete}

an interrupted value is dropped:
  request: {op: stream, block: Any}
  script:
    - frames:
        - *started
        - &piece {output: {name: value, value_json: "[1,", partial: true}}
        - {error: {code: ERROR_CODE_WORKER_LOST, message: gone}}
  outputs: []
  error: {kind: run, code: WORKER_LOST}

the final frame stands whatever status follows:
  request: {op: stream, block: Any}
  script: [{<<: *fine, status: UNAVAILABLE}]
  outputs: [[value, "1"]]

# Batches

each item of a batch has its own outcome:
  request:
    op: batch
    block: DivideBlock
    native: true
    inputs_json: ['{"a": 6, "b": 2}', '{"a": 1, "b": 0}', '{"a": "x", "b": 1}', '{"a": 9007199254740993, "b": 1}']
  items:
    - {pins: {value: ["3"]}}
    - {pins: {}, error: {kind: run, code: BLOCK_FAILED}}
    - {error: {kind: run, code: INVALID_INPUT, violations: [{path: /a}]}}
    - {pins: {value: ["9007199254740993"]}}

a failed item keeps its earlier outputs:
  request: {op: batch, block: FailBlock, inputs_json: ['{"how": "raise"}']}
  items: [{pins: {value: ['"before"']}, error: {code: BLOCK_EXCEPTION}}]

a batch shares its settings:
  request: {op: batch, block: KeyBlock, inputs_json: ["{}", "{}"], options: {credentials: {credentials: example-key}}}
  items: [&key {pins: {value: ['"87654321-hgfedcba"', '"[REDACTED]"']}}, *key]

the logs of a batch name their item:
  request:
    op: batch
    block: DivideBlock
    concurrency: 1
    inputs_json: ['{"a": 4, "b": 2}', '{"a": 6, "b": 2}']
    options: {log_level: INFO}
  items: [{pins: {value: ["2"]}}, {pins: {value: ["3"]}}]
  logs: [[INFO, dividing 4, 0], [INFO, dividing 6, 1]]

an empty batch ends at once:
  request: {op: batch, block: EchoBlock, inputs_json: []}
  items: []

a batch for an unknown block is refused:
  request: {op: batch, block: EkhoBlock, inputs_json: []}
  error: *not_found

an item arrives while others still run:
  request: &quick_and_slow
    op: batch
    block: WaitBlock
    concurrency: 2
    inputs_json: [*wait, '{"folder": "${folder}", "after": "started"}']
  when: {item: open_gate}
  items: [{pins: {value: ['"before"', '"after"']}}, {pins: {}}]

leaving a batch cancels the rest:
  request: {<<: *quick_and_slow, leave_after: 1}
  block_was: cancelled

split values are joined for each item:
  request: {op: batch, block: Any, concurrency: 7, inputs_json: ["{}", "{}"]}
  script:
    - received: {concurrency: 7}
      items:
        - {index: 1, frames: [*started, *piece]}
        - {index: 0, frames: [*started, unknown, *piece]}
        - {index: 1, frames: [{output: {name: value, value_json: "3]"}}, *done]}
        - {index: 0, frames: [{output: {name: value, value_json: "2]"}}, *done]}
  items: [{pins: {value: ["[1,2]"]}}, {pins: {value: ["[1,3]"]}}]

a refused batch is repeated:
  request: {op: batch, block: Any, inputs_json: ["{}"]}
  script: [*busy, {items: [&first {index: 0, frames: [*started, *one, *done]}]}]
  items: [{pins: {value: ["1"]}}]

a batch with a missing item is an error:
  request: {op: batch, block: Any, inputs_json: ["{}", "{}"]}
  script: [{items: [*first]}]
  items: [{pins: {value: ["1"]}}]
  error: {kind: incomplete}

a batch that breaks off is not repeated:
  request: {op: batch, block: Any, inputs_json: ["{}", "{}"]}
  script: [{items: [*first], status: UNAVAILABLE}]
  items: [{pins: {value: ["1"]}}]
  error: *unreachable

a finished batch stands whatever status follows:
  request: {op: batch, block: Any, inputs_json: ["{}"]}
  script: [{items: [*first], status: UNAVAILABLE}]
  items: [{pins: {value: ["1"]}}]

# Files

a file of several pieces goes from a path to a path:
  first: [&put_large {op: put_file, path: "${shared}/large.bin"}]
  request: &get {op: get_file, ref: "${ref}", path: "${folder}/saved"}
  end: &large {name: large.bin, media_type: application/octet-stream, size: 5000001, sha256: "${large_sha256}"}
  saved: large.bin

a file of several pieces goes from a stream to a stream:
  first: [&stream_large {<<: *put_large, as_stream: true}]
  request: &get_stream {<<: *get, as_stream: true}
  end: {<<: *large, name: file}
  saved: large.bin

a file that ends with a full piece makes the round trip:
  first: [{op: put_file, path: "${shared}/even.bin"}]
  request: *get_stream
  saved: even.bin

an empty file goes from a path to a stream:
  first: [&put_empty {op: put_file, path: "${shared}/empty.bin"}]
  request: *get_stream
  end: {size: 0}
  saved: empty.bin

an empty file goes from a stream to a path:
  first: [{<<: *put_empty, as_stream: true}]
  request: *get
  saved: empty.bin

an upload is named after its path:
  request: &put_small {op: put_file, path: "${shared}/größe.txt"}
  end: {ref: {matches: .+}, name: größe.txt, media_type: text/plain, size: 11}

a name is a label and not a path:
  first: [{<<: *put_small, name: ../日本語/🧱.csv, media_type: text/x-own}]
  request: *get
  end: {name: ../日本語/🧱.csv, media_type: text/x-own}
  saved: größe.txt

a download replaces what the path held:
  first: [*put_large, *get, *put_small]
  request: *get
  saved: größe.txt

a run takes a file and gives one:
  first: [*put_large, &copy {op: run, block: CopyBlock, input_json: '{"file": "${ref}"}'}]
  request: *get
  end: {<<: *large, name: copy of large.bin}
  saved: large.bin

an unknown reference cannot be read:
  request: {<<: *get, ref: unknown}
  error: &no_file {kind: status, status: NOT_FOUND, refused: true}
  saved: null

a deleted file cannot be read:
  first: [*put_small, &delete {op: delete_file, ref: "${ref}"}]
  request: *get_stream
  error: *no_file

a deleted file cannot be deleted again:
  first: [*put_small, *delete]
  request: *delete
  error: *no_file

a deleted file is an invalid input:
  first: [*put_small, *delete]
  request: *copy
  error: {kind: run, code: INVALID_INPUT, block_started: false, violations: [{path: /file}]}

a path over the limit is refused:
  request: &put_huge {op: put_file, path: "${shared}/huge.bin"}
  error: &too_large {kind: status, status: RESOURCE_EXHAUSTED, refused: true, message: {matches: max-file-size}}
  stores_nothing: true

a stream over the limit is refused on its way:
  request: {<<: *put_huge, as_stream: true}
  error: *too_large
  stores_nothing: true

an upload needs the token:
  request: {<<: *put_large, connect: {token: wrong}}
  error: *unauthenticated

an upload to an absent host is an error:
  request: {<<: *put_large, connect: *absent}
  error: *not_sent

a source that fails stores nothing:
  request: {<<: *stream_large, then_fail: true}
  error: {kind: local, message: {matches: the source broke}}
  stores_nothing: true

a missing local file is an error:
  request: {op: put_file, path: "${folder}/missing.txt"}
  error: {kind: local, message: {matches: missing.txt}}

a refused path is sent again from its start:
  request: *put_large
  script: [*busy, {file: {ref: r1, size: 5000001, sha256: "${large_sha256}"}}]
  end: {ref: r1}

a refused stream is not sent again:
  request: *stream_large
  script: [*busy]
  error: *full

an upload that the host got wrong is an error:
  request: *put_small
  script: [{file: {ref: r1, size: 11, sha256: "${large_sha256}"}}]
  error: &data_loss {kind: status, status: DATA_LOSS, refused: false}

a refused download is repeated:
  request: &get_any {<<: *get, ref: r1}
  script:
    - *busy
    - file: &abc {size: 3, sha256: ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad}
      pieces: ["", a, "", bc, ""]
  end: {size: 3}

a download that is too short is an error:
  request: *get_any
  script: [{file: *abc, pieces: [ab]}]
  error: *data_loss
  saved: null

a download that is too long is an error:
  request: {<<: *get_any, as_stream: true}
  script: [{file: *abc, pieces: [abc, d]}]
  error: *data_loss

a download with other bytes is an error:
  request: *get_any
  script: [{file: *abc, pieces: [a, bd]}]
  error: *data_loss
  saved: null

a download with no description is an error:
  request: *get_any
  script: [{}]
  error: *data_loss

a download that breaks off is not repeated:
  request: *get_any
  script: [{file: *abc, pieces: [a], status: UNAVAILABLE}]
  error: *unreachable
  saved: null

# Keyed runs

a keyed run is not attached at first:
  request: &steps {op: stream, block: StepBlock, input_json: '{"folder": "${folder}"}', options: &keyed {idempotency_key: "${key}"}}
  outputs: &four [[value, '"0"'], [value, '"1"'], [value, '"2"'], [value, '"3"']]
  end: {attached: false}

the same key attaches and replays:
  first: [*steps]
  request: {<<: *steps, op: run}
  end: {attached: true, pins: {value: ['"0"', '"1"', '"2"', '"3"']}}
  began: 1

a keyed request can skip outputs:
  first: [*steps]
  request: {<<: *steps, options: {<<: *keyed, skip_outputs: 3}}
  outputs: [[value, '"3"']]

a key with another input is refused:
  first: [*steps]
  request: {op: run, block: EchoBlock, options: *keyed}
  error: {kind: status, status: ALREADY_EXISTS, refused: true}

a keyed run goes on after the loop is left, and can be attached to:
  first: [&leave_gated {<<: *steps, input_json: &gated '{"folder": "${folder}", "gate_before": 2}', leave_after: 2}]
  request: {op: attach, key: "${key}", options: {skip_outputs: 1}}
  when: {output: open_gate}
  outputs: [[value, '"1"'], [value, '"2"'], [value, '"3"']]
  end: {attached: true, run_id: {matches: .+}}
  began: 1

an attached reader gets heartbeats:
  first: [*leave_gated]
  request: {op: attach, key: "${key}", options: {heartbeat_ms: 20}}
  when: {heartbeat: open_gate}
  outputs: *four

a finished run is described:
  first: [*steps]
  request: &get_run {op: get_run, key: "${key}"}
  end: {run_id: {matches: .+}, block_id: c0f0c0f0-0000-4000-8000-000000000013, state: DONE, output_count: 4, code: null}

CANCELLED:
  first: [*leave_gated, &cancel_run {op: cancel_run, key: "${key}"}]
  request: &attach {op: attach, key: "${key}"}
  outputs: [[value, '"0"'], [value, '"1"']]
  error: {kind: run, code: CANCELLED, block_started: true}

a failed run is described:
  request: *cancel_run
  script:
    - call: CancelRun
      received: *keyed
      run: {run_id: r1, state: RUN_STATE_FAILED, output_count: 2, error: {code: ERROR_CODE_HOST_LOST}}
  end: {run_id: r1, state: FAILED, output_count: 2, code: HOST_LOST}

an unknown key cannot be attached to:
  request: *attach
  error: &no_key {kind: status, status: NOT_FOUND, refused: true}

an unknown key cannot be described:
  request: *get_run
  error: *no_key

an unknown key cannot be cancelled:
  request: *cancel_run
  error: *no_key

a repeated batch attaches:
  first: [&step_batch {op: batch, block: StepBlock, inputs_json: [&short '{"folder": "${folder}", "steps": 1}', *short], options: *keyed}]
  request: *step_batch
  items: [&attached_item {attached: true, pins: {value: ['"0"']}}, *attached_item]
  began: 2

# Resuming

a keyed run resumes after its connection is cut:
  relay: {}
  request: &gated_steps {<<: *steps, input_json: *gated}
  when: {output: [cut, open_gate]}
  outputs: *four
  end: {attached: false, usage: {output_count: 4}}
  began: 1

a run without a key does not resume:
  relay: {}
  request: {op: stream, block: WaitBlock, input_json: *wait}
  when: {output: cut}
  error: *unknown
  block_was: cancelled

a long keyed stream is cut three times and loses nothing:
  relay: {cut_after: [50000, 70000, 90000]}
  request: {<<: *steps, op: run, input_json: '{"folder": "${folder}", "steps": 2000, "width": 200}'}
  end: {pins: {value: {counts_to: 2000}}}
  began: 1

a value that is cut between its pieces arrives whole:
  relay: {cut_after: [6000000]}
  request: {op: stream, block: RepeatBlock, input_json: '{"text": "aé€🧱", "times": 1000000}', options: *keyed}
  outputs: [[value, '"${ten_mb}"'], [value, '"end"']]

a keyed batch resumes after its connection is cut:
  relay: {}
  request: {<<: *step_batch, inputs_json: [*gated, *short, *gated], concurrency: 3}
  when: {item: [cut, open_gate]}
  items: [&whole_item {pins: {value: ['"0"', '"1"', '"2"', '"3"']}}, {pins: {value: ['"0"']}}, *whole_item]
  began: 3

resuming ends when its time has passed:
  relay: {}
  request: {<<: *steps, input_json: &gated_early '{"folder": "${folder}", "gate_before": 1}', connect: {resume_for_ms: 300}}
  when: {output: [vanish, open_gate]}
  error: *unknown

HOST_LOST:
  slow: true
  host: durable
  relay: {}
  request: {<<: *steps, input_json: *gated_early}
  when: {output: restart_host}
  outputs: [[value, '"0"']]
  error: {kind: run, code: HOST_LOST, block_started: true}
  began: 1

a host that has forgotten the key is not asked to run it again:
  slow: true
  host: forgetful
  relay: {}
  request: {<<: *steps, input_json: *gated_early}
  when: {output: restart_host}
  outputs: [[value, '"0"']]
  error: &forgotten {kind: status, status: DATA_LOSS, refused: false, not_sent: false}
  began: 1

a resumed run skips whole outputs and drops pieces:
  request: {op: stream, block: Any, options: {<<: *keyed, skip_outputs: 5}}
  script:
    - {call: Run, received: {skip_outputs: 5}, frames: [*started, *one, *piece], status: UNAVAILABLE}
    - {call: AttachRun, received: {<<: *keyed, skip_outputs: 6}, frames: [&again {started: {run_id: r1, attached: true}}, *piece]}
    - {call: AttachRun, received: {skip_outputs: 6}, frames: [*again, *piece, {output: {name: value, value_json: "2]"}}, *done]}
  outputs: [[value, "1"], [value, "[1,2]"]]
  end: {run_id: r1, attached: false}

an attach resumes too:
  request: *attach
  script: [*breaks_off, {call: AttachRun, received: {skip_outputs: 1}, frames: [*again, *done]}]
  outputs: [[value, "1"]]

a resume that is refused as unavailable is tried again:
  request: &keyed_any {op: stream, block: Any, options: *keyed, connect: {retries: 0}}
  script: [*breaks_off, *busy, {call: AttachRun, frames: [*again, *done]}]
  outputs: [[value, "1"]]

a resume that is refused for good leaves the outcome unknown:
  request: *keyed_any
  script: [*breaks_off, {status: UNAUTHENTICATED, refused: true}]
  error: {kind: status, status: UNAUTHENTICATED, refused: false}

resuming can be turned off:
  request: {<<: *keyed_any, connect: {resume_for_ms: 0}}
  script: [*breaks_off]
  error: *unknown

a key that was forgotten ends the run:
  request: *keyed_any
  script: [*breaks_off, &nothing {status: NOT_FOUND, refused: true}]
  error: *forgotten

another run under the key is not spliced on:
  request: *keyed_any
  script: [*breaks_off, {frames: [&other {started: {run_id: r2}}, *one, *done]}]
  outputs: [[value, "1"]]
  error: *forgotten

a request that was lost before its start is sent again:
  request: *keyed_any
  script: [{status: UNAVAILABLE}, {<<: *nothing, call: GetRun}, {<<: *fine, call: Run, received: *keyed}]
  outputs: [[value, "1"]]

a host that knows no keys is not sent the request again:
  request: *keyed_any
  script: [{status: UNAVAILABLE}, {call: GetRun, status: UNIMPLEMENTED}]
  error: {kind: status, status: UNIMPLEMENTED, refused: false}

a keyed run does not wait for a host that it never reached:
  request: {<<: *keyed_any, connect: *absent}
  error: *not_sent

a resumed batch reports each item once, and runs no item that it has reported:
  request: &keyed_batch {op: batch, block: Any, inputs_json: ["{}", "{}", "{}"], options: *keyed}
  script:
    - &broken_batch
      items:
        - {index: 1, frames: [*started, *one, *done]}
        - {index: 0, frames: [{started: {run_id: r0}}, {error: {code: ERROR_CODE_TIMEOUT}}]}
        - {index: 2, frames: [*other, *one, *piece]}
      status: UNAVAILABLE
    - &still_there {call: GetRun, received: {idempotency_key: "${key}/2"}, run: {run_id: r2}}
    - call: RunBatch
      received: {inputs_json: ["!", "{}", "{}"]}
      items:
        - {index: 0, frames: [{started: {run_id: r9}}, {error: {code: ERROR_CODE_INVALID_INPUT}}]}
        - {index: 1, frames: [*again, *one, *done]}
        - {index: 2, frames: [*other, *one, *one, *done]}
  items: [{error: {code: TIMEOUT}}, {pins: {value: ["1"]}}, {pins: {value: ["1", "1"]}}]

a batch that was forgotten is not sent again:
  request: *keyed_batch
  script: [*broken_batch, {<<: *nothing, call: GetRun}]
  error: *forgotten

a batch whose item has another run is not spliced:
  request: *keyed_batch
  script: [*broken_batch, *still_there, {items: [{index: 2, frames: [*started, *done]}]}]
  error: *forgotten

# Inline credentials, writes and callers

an inline credential reaches the block and never shows:
  request:
    op: stream
    block: KeyBlock
    show: true
    options: &inline {inline_credentials: {credentials: {provider: example, type: api_key, api_key: abcdefgh-12345678}}}
  outputs: *key_outputs
  end: {shown: {matches: .+}}
  hides: abcdefgh-12345678

an inline credential is in no error:
  request: {op: run, block: KeyBlock, show: true, options: *inline, connect: *absent}
  error: *not_sent
  hides: abcdefgh-12345678

a batch takes an inline credential:
  request: {op: batch, block: KeyBlock, inputs_json: ["{}"], options: *inline}
  items: [*key]

a credential is stored and never shows:
  host: callers
  request: &put_credential
    op: put_credential
    id: ${key}
    provider: example
    type: api_key
    fields: {api_key: abcdefgh-12345678}
    title: Größe 🧱
    owner: ${key}-user
    show: true
  end: {id: "${key}", provider: example, type: api_key, title: Größe 🧱, owner: "${key}-user"}
  hides: abcdefgh-12345678

a stored credential serves its owner at once:
  host: callers
  first: [*put_credential]
  request: &owners_run {op: stream, block: KeyBlock, options: {credentials: &own {credentials: "${key}"}, context: {user_id: "${key}-user"}}}
  outputs: *key_outputs

a credential serves no other user:
  host: callers
  first: [*put_credential]
  request: {op: run, block: KeyBlock, options: {credentials: *own, context: {user_id: another}}}
  error: {kind: run, code: CREDENTIAL_REJECTED}

a credential serves only its allowed blocks:
  host: callers
  first: [{<<: *put_credential, allowed_blocks: [EchoBlock]}]
  request: *owners_run
  error: {kind: run, code: CREDENTIAL_REJECTED}

credentials are narrowed to a user:
  host: callers
  first: [*put_credential, {<<: *put_credential, id: "${key}-2", owner: another}]
  request: {op: list_credentials, user_id: "${key}-user"}
  end: {credentials: ["${key}"]}

a deleted credential is not found:
  host: callers
  first: [*put_credential, &delete_credential {op: delete_credential, id: "${key}"}]
  request: *owners_run
  error: {kind: run, code: CREDENTIAL_NOT_FOUND}

an unknown credential cannot be deleted:
  host: callers
  request: *delete_credential
  error: {kind: status, status: NOT_FOUND, refused: true}

a caller without the right cannot store a credential:
  host: callers
  request: {<<: *put_credential, connect: &limited {token: limited-token-0123456789}}
  error: &denied {kind: status, status: PERMISSION_DENIED, refused: true}
  hides: abcdefgh-12345678

a block outside a caller's rights is refused:
  host: callers
  request: {op: run, block: LogBlock, connect: *limited}
  error: *denied

a caller's listing has only its blocks:
  host: callers
  request: {op: list_blocks, connect: *limited}
  end: {blocks: [EchoBlock]}

# Runs side by side, and sessions

runs share one session:
  request: {op: repeat, block: Any, times: 3}
  script: [*fine, *fine, *fine]
  sessions: 1

the trace context reaches the host:
  request: {op: run, block: Any, options: &trace {traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01}}
  script: [{<<: *fine, received: *trace}]
  sessions: 1

quick runs pass a slow reader:
  request: &slow_reader
    op: stream
    block: StepBlock
    input_json: '{"folder": "${folder}", "steps": 60, "width": 30000}'
    beside: [&echo {block: EchoBlock, input_json: '{"value": 1}'}, *echo, {block: CountBlock, input_json: '{"limit": 3}'}]
  items: [&echoed {pins: {value: ["1"]}}, *echoed, {pins: {even: ["0", "2"], odd: ["1"]}}]
  end: {usage: {output_count: 60}}

a slow reader pauses its block:
  only: multiplex
  request: {<<: *slow_reader, beside: [{block: CountBlock, input_json: '{"limit": 5000}'}]}
  when: {item: check_paused}
  block_was: finished

a refusal, a deadline and too large a request harm no other run:
  request:
    op: stream
    block: WaitBlock
    input_json: *wait
    beside:
      - {block: EkhoBlock}
      - {block: WaitBlock, input_json: '{"folder": "${folder}", "after": "never"}', options: {deadline_ms: 50}}
      - {block: EchoBlock, input_json: '{"value": "${seventeen_mb}"}'}
      - *echo
  when: {item: open_gate}
  items: [{error: *not_found}, {error: {status: DEADLINE_EXCEEDED}}, {error: {status: RESOURCE_EXHAUSTED}}, *echoed]
  outputs: [[value, '"before"'], [value, '"after"']]

after closing, a run goes on and the next gets a new session:
  request: {op: stream, block: Any, beside: [{block: Any}]}
  script: [{<<: *fine, closing: true}, *fine]
  items: [*echoed]
  outputs: [[value, "1"]]
  sessions: 2

a draining host finishes its run and refuses the next:
  slow: true
  host: forgetful
  request: {op: stream, block: WaitBlock, input_json: *wait, beside: [*echo], beside_after: "${folder}/signal", connect: {retries: 1}}
  when: {output: [drain_host, signal], item: open_gate}
  items: [{error: *full}]
  outputs: [[value, '"before"'], [value, '"after"']]

events for an unknown id are ignored:
  only: multiplex
  request: {op: stream, block: Any}
  script: [{<<: *fine, stray: true}]
  outputs: [[value, "1"]]

# The scripted server fails any scenario in which a client repeats an id, steers an id that it never
# started, or gives more credit than it was sent.
credit is given for what was read:
  request: {op: run, block: Any}
  script: [{frames: [*started, &wide {output: {name: value, value_json: '"${hundred_kb}"'}}, *wide, *wide, *wide, *wide, *wide, *done]}]
  end: {pins: {value: {length: 6}}}

a start that an ending session did not answer is repeated:
  only: multiplex
  request: {op: stream, block: Any}
  script: [{}, *fine]
  outputs: [[value, "1"]]
  sessions: 2

a start on a session that ends with a refusal was refused:
  request: {op: run, block: Any}
  script: [{status: UNAUTHENTICATED, refused: true, ends_session: true}]
  error: *unauthenticated

a refusal after frames is an unknown outcome:
  only: multiplex
  request: {op: run, block: Any}
  script: [{frames: [*started], status: UNAVAILABLE, refused: true}]
  error: *unknown

a host without sessions is called with Run:
  no_session: true
  request: {op: repeat, block: Any, times: 2}
  script: [*fine, *fine]
  end: {run_ids: [r1]}

# Pools

a dns address works:
  network: one
  request: {op: stream, block: EchoBlock, connect: &direct {proxy: none}}
  outputs: [[value, "null"]]
  proxied: false

a dns address works with TLS:
  host: tls
  request: {op: stream, block: EchoBlock, connect: {address: "dns:///localhost:${port}", tls: {ca: "${shared}/ca.pem"}}}
  outputs: [[value, "null"]]

balancing reaches every replica:
  network: replicas
  request: {op: repeat, block: Any, times: 20000, until_distinct: 2, connect: {<<: *direct, balance: true}}
  end: {run_ids: [127.0.0.1, 127.0.0.2]}

# gRPC repeats no call that has had a response, and a session has one at once.
a retry policy from DNS is ignored:
  only: calls
  network: one
  request: {op: run, block: Any, connect: *direct}
  script: [{status: UNAVAILABLE}]
  error: *unknown

a given proxy is used:
  network: one
  request: {op: stream, block: EchoBlock, connect: {proxy: "${proxy}"}}
  outputs: [[value, "null"]]
  proxied: true

the environment's proxy is used when asked for:
  network: one
  request: {op: stream, block: EchoBlock, connect: {proxy: environment}}
  outputs: [[value, "null"]]
  proxied: true

a loopback address does not use the environment's proxy:
  request: {op: run, block: EchoBlock, connect: {address: "dns:///localhost:${port}", proxy: environment}}
  proxied: false

# A session pings through the same connection, and Go and Java take 10 s over this.
keepalive notices a frozen host:
  slow: true
  only: calls
  relay: {}
  request: {op: stream, block: WaitBlock, input_json: *wait, connect: {keepalive_ms: 500}}
  when: {output: freeze}
  error: *unreachable

a listing that reached no host was not sent:
  request: {op: list_blocks, connect: *absent}
  error: *not_sent
