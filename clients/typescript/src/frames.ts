// Turns frames into events. A single run is read as a batch of one.

import { timestampDate } from "@bufbuild/protobuf/wkt";
import { CallError, type ErrorCode, IncompleteError, RunError } from "./errors.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { parseJson } from "./json.js";
import type { Log, LogLevel, Output, RunInfo, RunOptions, Usage } from "./types.js";

/** Each index gets its outputs and then one "done" or "error". Indexes interleave. */
export type RunEvent =
  | { kind: "output"; index: number; output: Output }
  | { kind: "done"; index: number; runId: string; usage: Usage }
  | { kind: "error"; index: number; error: RunError };

interface OpenRun {
  info: RunInfo;
  /** The text so far of a split value. */
  pieces: string;
}

/** Reads the responses of `count` runs, and checks that each of them ends. */
export async function* readEvents(
  responses: AsyncIterable<wire.RunResponse | wire.RunBatchResponse>,
  count: number,
  options: RunOptions,
  signal: AbortSignal,
): AsyncGenerator<RunEvent> {
  const runs = new Map<number, OpenRun>();
  const ended = new Set<number>();
  try {
    for await (const response of responses) {
      const items = "items" in response ? response.items : [{ index: 0, frames: response.frames }];
      for (const { index, frames } of items) {
        if (index < 0 || index >= count)
          throw new IncompleteError(`the host sent the unknown index ${index}`);
        for (const { kind } of frames) {
          if (ended.has(index)) break;
          signal.throwIfAborted();
          const run = runs.get(index) ?? { info: { runId: "", blockId: "", index }, pieces: "" };
          runs.set(index, run);
          if (kind.case === "output") {
            const output = join(run, kind.value);
            if (output) yield { kind: "output", index, output };
          } else if (kind.case === "done" || kind.case === "error") {
            const event = finalEvent(run, kind.value);
            runs.delete(index);
            ended.add(index);
            yield event;
          } else {
            await notify(run, kind, options);
          }
        }
      }
    }
  } catch (error) {
    // Once every run has ended, a connection error no longer matters.
    if (!(error instanceof CallError && count > 0 && ended.size === count)) throw error;
  }
  if (ended.size < count) throw new IncompleteError("the stream ended without a final frame");
}

function join(run: OpenRun, { name, valueJson, partial, redacted }: wire.OutputFrame) {
  const json = run.pieces + valueJson;
  run.pieces = partial ? json : "";
  return partial ? undefined : ({ name, value: parseJson(json), json, redacted } satisfies Output);
}

function finalEvent(run: OpenRun, frame: wire.DoneFrame | wire.ErrorFrame): RunEvent {
  const { index, runId } = run.info;
  const usage = usageOf(frame.usage);
  if (frame.$typeName === "blockhost.v1.DoneFrame") {
    if (run.pieces) throw new IncompleteError("the run ended in the middle of a value");
    return { kind: "done", index, runId, usage };
  }
  const code = ((frame.code && wire.ErrorCode[frame.code]) || "INTERNAL") as ErrorCode;
  const violations = frame.violations.map(({ path, message }) => ({ path, message }));
  const retryAfterMs = frame.retryAfter && millisecondsOf(frame.retryAfter);
  const error = new RunError({ ...frame, code, runId, violations, usage, retryAfterMs });
  return { kind: "error", index, error };
}

function notify(run: OpenRun, kind: wire.Frame["kind"], options: RunOptions): unknown {
  switch (kind.case) {
    case "started":
      run.info = { ...run.info, runId: kind.value.runId, blockId: kind.value.blockId };
      return options.onStarted?.(run.info);
    case "log":
      return options.onLog?.(logOf(kind.value), run.info);
    case "heartbeat":
      return options.onHeartbeat?.(run.info);
    default:
      return undefined; // Skip a kind that a newer host has added.
  }
}

function logOf({ level, message, time }: wire.LogFrame): Log {
  const name = ((level && wire.LogLevel[level]) || "INFO").toLowerCase() as LogLevel;
  return { level: name, message, time: time ? timestampDate(time) : new Date() };
}

function millisecondsOf({ seconds, nanos }: { seconds: bigint; nanos: number }): number {
  return Number(seconds) * 1e3 + nanos / 1e6;
}

function usageOf(usage: wire.Usage | undefined): Usage {
  return {
    wallTimeMs: usage?.wallTime ? millisecondsOf(usage.wallTime) : 0,
    outputCount: Number(usage?.outputCount ?? 0),
    credits: Number(usage?.credits ?? 0),
    inputTokenCount: Number(usage?.inputTokenCount ?? 0),
    outputTokenCount: Number(usage?.outputTokenCount ?? 0),
    cacheReadTokenCount: Number(usage?.cacheReadTokenCount ?? 0),
    cacheCreationTokenCount: Number(usage?.cacheCreationTokenCount ?? 0),
    providerCost: usage?.providerCost,
    providerCostType: usage?.providerCostType ?? "",
  };
}
