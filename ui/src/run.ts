// One run of a block, which collects its events as they arrive.

import { createParser } from "eventsource-parser";
import { messageOf, Refusal, startRun } from "./api";
import type { JsonObject } from "./json";

export interface Output {
  name: string;
  /** The value as the host wrote it. It is only parsed when it is shown. */
  json: string;
  redacted: boolean;
}

export interface Log {
  level: string;
  message: string;
  time: number;
}

export interface Violation {
  path: string;
  message: string;
}

export interface Usage {
  wall_time: number;
  output_count: number;
  credits: number;
  input_token_count: number;
  output_token_count: number;
  cache_read_token_count: number;
  cache_creation_token_count: number;
  provider_cost: number | null;
  provider_cost_type: string;
}

export interface Failure {
  code: string;
  message: string;
  exception_type?: string;
  violations?: Violation[];
}

/** The most outputs, and the most log lines, that a run keeps. Later ones are only counted. */
export const MAX_KEPT = 200_000;
const MAX_KEPT_CHARACTERS = 500_000_000;
const REDRAW_MS = 50;
const OUTPUT_START = /^\{"name":("(?:[^"\\]|\\.)*"),"value":/;
const REDACTED_END = ',"redacted":true}';

export class Run {
  state: "running" | "done" | "failed" | "cancelled" = "running";
  id = "";
  readonly outputs: Output[] = [];
  readonly logs: Log[] = [];
  /** The number of outputs on each pin. */
  readonly counts = new Map<string, number>();
  /** The number of outputs and log lines that were not kept. */
  dropped = 0;
  usage: Usage | undefined;
  failure: Failure | undefined;
  /** Grows whenever there is something new to draw. */
  revision = 0;

  readonly #abort = new AbortController();
  readonly #listeners = new Set<() => void>();
  #characters = 0;
  #timer: number | undefined;

  constructor(
    block: string,
    readonly request: JsonObject,
  ) {
    this.#read(block)
      .then(() => this.#fail({ code: "CONNECTION_LOST", message: "The run has no known end." }))
      .catch((error) => {
        const code = error instanceof Refusal ? error.code : "CONNECTION_LOST";
        this.#fail({ code, message: messageOf(error) });
      });
  }

  /** Closes the connection, at which the host stops the block. */
  cancel(): void {
    this.#end("cancelled");
    this.#abort.abort();
  }

  subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  async #read(block: string): Promise<void> {
    const request = { ...this.request, log_level: "debug" };
    const { body } = await startRun(block, request, this.#abort.signal);
    if (!body) return;
    const parser = createParser({ onEvent: ({ event, data }) => this.#take(event, data) });
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      if (this.state !== "running") continue;
      parser.feed(piece.value);
      this.#timer ??= setTimeout(() => this.#announce(), REDRAW_MS);
    }
  }

  #take(kind: string | undefined, data: string): void {
    if (kind === "started") {
      this.id = JSON.parse(data).run_id;
    } else if (kind === "output") {
      const output = readOutput(data);
      this.counts.set(output.name, (this.counts.get(output.name) ?? 0) + 1);
      this.#keep(this.outputs, output, data.length);
    } else if (kind === "log") {
      this.#keep(this.logs, JSON.parse(data), data.length);
    } else if (kind === "done" || kind === "error") {
      const frame = JSON.parse(data);
      this.usage = frame.usage ?? undefined;
      if (kind === "done") this.#end("done");
      else this.#fail(frame);
    }
  }

  #keep<T>(list: T[], item: T, size: number): void {
    this.#characters += size;
    if (list.length < MAX_KEPT && this.#characters <= MAX_KEPT_CHARACTERS) list.push(item);
    else this.dropped++;
  }

  #fail(failure: Failure): void {
    if (this.state === "running") this.failure = failure;
    this.#end("failed");
  }

  #end(state: Run["state"]): void {
    if (this.state !== "running") return;
    this.state = state;
    this.#announce();
  }

  #announce(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.revision++;
    for (const listener of this.#listeners) listener();
  }
}

/** Cuts the value's text out of an event, whose keys always come in the same order. */
function readOutput(data: string): Output {
  const [start = "", name = '""'] = OUTPUT_START.exec(data) ?? [];
  const redacted = data.endsWith(REDACTED_END);
  const json = data.slice(start.length, redacted ? -REDACTED_END.length : -1);
  return { name: JSON.parse(name), json, redacted };
}
