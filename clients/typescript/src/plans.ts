// Which call begins a run, an attach or a batch, and which one goes on after a lost connection.

import { create } from "@bufbuild/protobuf";
import { type Callbacks, FrameReader } from "./frames.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";

// The host fails an item with this input before it starts the block.
const NO_JSON = "!";

/** One call. `knownRun` is the id of a run that the host must still have, or "". */
export type Step =
  | { rpc: "run"; request: wire.RunRequest }
  | { rpc: "runBatch"; request: wire.RunBatchRequest }
  | { rpc: "attachRun"; request: wire.AttachRunRequest; knownRun: string }
  | { rpc: "getRun"; key: string; knownRun: string };

export interface Plan {
  reader: FrameReader;
  /** It is made again after a refusal, and after a "getRun" has shown that this is safe. */
  first: Step;
  resumable: boolean;
  /** Drops what a lost call left unfinished, and says how to go on. */
  resume(): Step;
}

export function runPlan(request: wire.RunRequest, callbacks: Callbacks): Plan {
  const reader = new FrameReader("run", callbacks);
  const resume = (): Step => {
    // A host from before keys would ignore the key, and run the block a second time.
    if (!reader.witness()) return { rpc: "getRun", key: request.idempotencyKey, knownRun: "" };
    // Unlike Run, this cannot start the block on a host that has forgotten the key.
    return attachAgain(request, reader);
  };
  return { reader, first: { rpc: "run", request }, resumable: hasKey(request), resume };
}

export function attachPlan(request: wire.AttachRunRequest, callbacks: Callbacks): Plan {
  const reader = new FrameReader("run", callbacks);
  const first: Step = { rpc: "attachRun", request, knownRun: "" };
  return { reader, first, resumable: true, resume: () => attachAgain(request, reader) };
}

export function batchPlan(request: wire.RunBatchRequest, callbacks: Callbacks): Plan {
  const size = request.inputsJson.length;
  const resumable = size > 0 && hasKey(request.run);
  const reader = new FrameReader({ size, keyed: resumable }, callbacks);
  const resume = (): Step => {
    reader.rewind();
    // Such an item's key is free again, so it would run after the caller heard that it did not.
    for (const index of reader.endedUnbegun()) request.inputsJson[index] = NO_JSON;
    const { index = 0, runId = "" } = reader.witness() ?? {};
    return { rpc: "getRun", key: `${request.run?.idempotencyKey}/${index}`, knownRun: runId };
  };
  return { reader, first: { rpc: "runBatch", request }, resumable, resume };
}

function attachAgain(first: wire.RunRequest | wire.AttachRunRequest, reader: FrameReader): Step {
  reader.rewind();
  const request = create(wire.AttachRunRequestSchema, {
    idempotencyKey: first.idempotencyKey,
    skipOutputs: first.skipOutputs + BigInt(reader.progress),
    heartbeatInterval: first.heartbeatInterval,
  });
  return { rpc: "attachRun", request, knownRun: reader.witness()?.runId ?? "" };
}

// The host ignores the key of a run that only validates.
function hasKey(request: wire.RunRequest | undefined): boolean {
  return Boolean(request?.idempotencyKey && !request.validateOnly);
}
