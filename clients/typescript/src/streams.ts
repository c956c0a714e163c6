// Turns events into what callers get: a stream, or collected results.

import { ClientError, type RunError } from "./errors.js";
import type { RunEvent } from "./frames.js";
import type { AnyOutput, BatchResult, Output, RunResult, RunStream, Usage } from "./types.js";

/**
 * A generator queues `return` behind a `next` that is still waiting, so a quiet run would go on.
 * This cancels the call first.
 */
export function readOnce<T>(generator: AsyncGenerator<T>, call: AbortController): AsyncIterable<T> {
  let taken = false;
  let left = false;
  const iterator: AsyncIterator<T> = {
    next: () =>
      generator.next().catch((error) => {
        if (left) return { done: true, value: undefined };
        throw error;
      }),
    return: () => {
      left = true;
      call.abort();
      return generator.return(undefined);
    },
  };
  return {
    [Symbol.asyncIterator]() {
      if (taken) throw new TypeError("a stream can be read only once");
      taken = true;
      return iterator;
    },
  };
}

/** Yields the outputs of a single run and notes its usage. */
export async function* outputsOf(
  events: AsyncIterable<RunEvent>,
  run: { usage: Usage | undefined },
): AsyncGenerator<Output> {
  let failure: RunError | undefined;
  for await (const event of events) {
    if (event.kind === "output") yield event.output;
    else if (event.kind === "done") run.usage = event.usage;
    else failure = event.error;
  }
  // Throw only now, because leaving the loop early would cancel a call that is about to end.
  if (failure) {
    run.usage = failure.usage;
    throw failure;
  }
}

/** Reads a single run to its end. */
export async function collect<O extends AnyOutput>(stream: RunStream<O>): Promise<RunResult<O>> {
  const outputs: O[] = [];
  try {
    for await (const output of stream) outputs.push(output);
  } catch (error) {
    if (error instanceof ClientError) error.outputs = outputs;
    throw error;
  }
  // Both are set, or the stream would have thrown.
  const { runId, usage } = stream as { runId: string; usage: Usage };
  return { runId, attached: stream.attached, outputs, pins: byPin(outputs), usage };
}

/** Yields each item of a batch when it ends. */
export async function* resultsOf(events: AsyncIterable<RunEvent>): AsyncGenerator<BatchResult> {
  const collected = new Map<number, Output[]>();
  for await (const event of events) {
    const { index } = event;
    const outputs = collected.get(index) ?? [];
    if (event.kind === "output") {
      outputs.push(event.output);
      collected.set(index, outputs);
      continue;
    }
    collected.delete(index);
    const error = event.kind === "error" ? Object.assign(event.error, { outputs }) : undefined;
    const { usage } = event.kind === "error" ? event.error : event;
    const { runId, attached } = event.run;
    yield { index, runId, attached, outputs, pins: byPin(outputs), usage, error };
  }
}

function byPin<O extends AnyOutput>(outputs: O[]): RunResult<O>["pins"] {
  const pins = Object.create(null);
  for (const { name, value } of outputs) {
    pins[name] ??= [];
    pins[name].push(value);
  }
  return pins;
}
