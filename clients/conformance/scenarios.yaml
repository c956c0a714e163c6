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
  outputs: [[value, '"87654321-hgfedcba"'], [value, '"[REDACTED]"', redacted]]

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
      [ContextBlock, CopyBlock, CountBlock, DisabledBlock, DivideBlock, EchoBlock, FailBlock, KeyBlock, LogBlock, RepeatBlock, SensitiveBlock, WaitBlock]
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
  error: &unreachable {kind: status, status: UNAVAILABLE, refused: false}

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
  error: *unreachable

an absent host is an error:
  request: {op: run, block: EchoBlock, connect: {address: "unix:${folder}/nobody.sock"}}
  error: *unreachable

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
  error: *unreachable

a run that breaks off is not repeated:
  request: {op: stream, block: Any}
  script: [{frames: [*started, *one], status: UNAVAILABLE}]
  outputs: [[value, "1"]]
  error: *unreachable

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

an empty stream is an error:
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
  received: {concurrency: 7}
  script:
    - items:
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
  request: {<<: *put_large, connect: {address: "unix:${folder}/nobody.sock"}}
  error: *unreachable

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
