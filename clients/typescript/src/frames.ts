// Turns frames into events. A single run is read as a batch of one.

import { timestampDate } from "@bufbuild/protobuf/wkt";
import { type ErrorCode, forgotten, IncompleteError, RunError } from "./errors.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { parseJson } from "./json.js";
import type { Log, LogLevel, Output, RunInfo, RunOptions, Usage } from "./types.js";

/** Each index gets its outputs and then one "done" or "error". Indexes interleave. */
export type RunEvent =
  | { kind: "output"; index: number; output: Output }
  | { kind: "done"; index: number; run: RunInfo; usage: Usage }
  | { kind: "error"; index: number; run: RunInfo; error: RunError };

export type FrameResponse = { frames: wire.Frame[] } | wire.RunBatchResponse;

export type Callbacks = Pick<RunOptions, "onStarted" | "onLog" | "onHeartbeat">;

interface OpenRun {
  info: RunInfo;
  /** The text so far of a split value. */
  pieces: string;
  /** How many whole outputs it has given. */
  outputs: number;
  /** How many of those a repeated batch has yet to send again. */
  repeats: number;
}

/** Follows the frames of one run or of a batch, across the calls that bring them. */
export class FrameReader {
  /** How many outputs and endings it has given. */
  progress = 0;
  readonly #size: number;
  readonly #single: boolean;
  readonly #callbacks: Callbacks;
  readonly #open = new Map<number, OpenRun>();
  readonly #ended = new Set<number>();
  /** In a keyed batch, the run id of each item whose block is known to have begun. */
  readonly #begun: Map<number, string> | undefined;

  constructor(subject: "run" | { size: number; keyed: boolean }, callbacks: Callbacks) {
    this.#single = subject === "run";
    this.#size = subject === "run" ? 1 : subject.size;
    this.#begun = subject !== "run" && subject.keyed ? new Map() : undefined;
    this.#callbacks = callbacks;
  }

  /** An empty batch has no frames, so only the call's status shows that the host accepted it. */
  get finished(): boolean {
    return this.#size > 0 && this.#ended.size === this.#size;
  }

  checkFinished(): void {
    if (this.#ended.size === this.#size) return;
    throw new IncompleteError("the stream ended without a final frame");
  }

  /** Prepares for a new call. A single run's skips the outputs so far; a batch's repeats them. */
  rewind(): void {
    for (const run of this.#open.values()) {
      run.pieces = "";
      run.repeats = this.#single ? 0 : run.outputs;
    }
  }

  /** Returns the run that best shows whether a host still has what this reader has seen. */
  witness(): { index: number; runId: string } | undefined {
    const [index, runId] = [...(this.#begun ?? [])].at(-1) ?? [];
    if (index !== undefined && runId) return { index, runId };
    return [...this.#open.values()].findLast(({ info }) => info.runId)?.info;
  }

  /** Returns the items of a keyed batch that failed before their blocks began. */
  endedUnbegun(): number[] {
    return [...this.#ended].filter((index) => !this.#begun?.has(index));
  }

  async *read(response: FrameResponse, signal: AbortSignal): AsyncGenerator<RunEvent> {
    const items = "items" in response ? response.items : [{ index: 0, frames: response.frames }];
    for (const { index, frames } of items) {
      if (index < 0 || index >= this.#size) {
        throw new IncompleteError(`the host sent the unknown index ${index}`);
      }
      for (const { kind } of frames) {
        if (kind.case === "started") this.#checkSameRun(index, kind.value.runId);
        if (this.#ended.has(index)) break;
        signal.throwIfAborted();
        const run = this.#runAt(index);
        if (kind.case === "output") {
          const output = this.#output(run, kind.value);
          if (output) yield { kind: "output", index, output };
        } else if (kind.case === "done" || kind.case === "error") {
          yield this.#end(run, kind.value);
        } else {
          await notify(run, kind, this.#callbacks);
        }
      }
    }
  }

  #runAt(index: number): OpenRun {
    let run = this.#open.get(index);
    if (!run) {
      const info = { runId: "", blockId: "", index, attached: false };
      run = { info, pieces: "", outputs: 0, repeats: 0 };
      this.#open.set(index, run);
    }
    return run;
  }

  /** An item whose block had not begun may have freed its key, and so may get a new id. */
  #checkSameRun(index: number, runId: string): void {
    const known = this.#single ? this.#open.get(index)?.info.runId : this.#begun?.get(index);
    if (known && known !== runId) throw forgotten();
  }

  #output(run: OpenRun, frame: wire.OutputFrame): Output | undefined {
    if (run.repeats > 0) {
      if (!frame.partial) run.repeats--;
      return undefined;
    }
    const output = join(run, frame);
    if (!output) return undefined;
    run.outputs++;
    this.progress++;
    this.#begun?.set(run.info.index, run.info.runId);
    return output;
  }

  #end(run: OpenRun, frame: wire.DoneFrame | wire.ErrorFrame): RunEvent {
    const event = finalEvent(run, frame);
    const { index, runId } = run.info;
    if (event.kind !== "error" || event.error.blockStarted) this.#begun?.set(index, runId);
    this.#open.delete(index);
    this.#ended.add(index);
    this.progress++;
    return event;
  }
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
    return { kind: "done", index, run: run.info, usage };
  }
  const code = ((frame.code && wire.ErrorCode[frame.code]) || "INTERNAL") as ErrorCode;
  const violations = frame.violations.map(({ path, message }) => ({ path, message }));
  const retryAfterMs = frame.retryAfter && millisecondsOf(frame.retryAfter);
  const error = new RunError({ ...frame, code, runId, violations, usage, retryAfterMs });
  return { kind: "error", index, run: run.info, error };
}

function notify(run: OpenRun, kind: wire.Frame["kind"], options: Callbacks): unknown {
  switch (kind.case) {
    case "started": {
      const { runId, blockId } = kind.value;
      const first = !run.info.runId;
      if (!first && runId === run.info.runId) return undefined; // The client has resumed.
      const attached = first ? kind.value.attached : run.info.attached;
      run.info = { ...run.info, runId, blockId, attached };
      return options.onStarted?.(run.info);
    }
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
