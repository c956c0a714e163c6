// From events to what callers get: a stream, or collected results.

import type { RunError } from "./errors.js";
import type { AnyOutput, BatchEvent, BatchResult, Output, RunResult, Usage } from "./types.js";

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
  events: AsyncIterable<BatchEvent>,
  run: { usage: Usage | undefined },
): AsyncGenerator<Output> {
  let failure: RunError | undefined;
  for await (const event of events) {
    if (event.kind === "output") yield event.output;
    else if (event.kind === "done") run.usage = event.usage;
    else failure = event.error;
  }
  // Thrown only now, because leaving the loop would cancel a call that is about to end.
  if (failure) {
    run.usage = failure.usage;
    throw failure;
  }
}

/** Gives one result for each index, in the order of the inputs. */
export async function collect<O extends AnyOutput>(
  events: AsyncIterable<BatchEvent>,
): Promise<BatchResult<O>[]> {
  const collected: O[][] = [];
  const results: BatchResult<O>[] = [];
  for await (const event of events) {
    const outputs = collected[event.index] ?? [];
    collected[event.index] = outputs;
    if (event.kind === "output") {
      outputs.push(event.output as O);
    } else if (event.kind === "done") {
      const { runId, usage } = event;
      results[event.index] = { ok: true, runId, outputs, pins: byPin(outputs), usage };
    } else {
      event.error.outputs = outputs;
      results[event.index] = { ok: false, error: event.error };
    }
  }
  return results;
}

function byPin<O extends AnyOutput>(outputs: O[]): RunResult<O>["pins"] {
  const pins = Object.create(null);
  for (const { name, value } of outputs) {
    pins[name] ??= [];
    pins[name].push(value);
  }
  return pins;
}
