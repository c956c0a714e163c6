// Follows runs to their ends, through refusals and, with a key, through lost connections.
// clients/conformance/README.md has the rules, under "Keyed runs".

import { create } from "@bufbuild/protobuf";
import type { Attempt } from "./calls.js";
import { CallError, forgotten, type StatusName } from "./errors.js";
import type { FrameResponse, RunEvent } from "./frames.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { Pauses, wait } from "./pauses.js";
import type { Plan, Step } from "./plans.js";
import type { Settings, Transport } from "./transport.js";

const rpc = wire.BlockService.method;

// An attempt that lasts this long has recovered, even if its run was silent.
const STEADY_MS = 10_000;
// Besides UNAVAILABLE, these are what a reset stream or a server that exits looks like.
const LOST: ReadonlySet<StatusName> = new Set(["UNAVAILABLE", "UNKNOWN", "INTERNAL", "CANCELLED"]);

/** Yields the events of the plan's runs, and checks that each run ends. */
export async function* follow(
  transport: Transport,
  plan: Plan,
  settings: Settings,
  call: AbortController,
): AsyncGenerator<RunEvent> {
  const release = transport.register(call, settings.signal);
  const course = new Course(plan, transport, settings.deadline);
  try {
    for (;;) {
      const responses = attempt(transport, course.step, settings, call.signal);
      let next = await responses.next();
      try {
        for (; !next.done; next = await responses.next()) {
          course.noteResponse();
          yield* plan.reader.read(next.value, call.signal);
        }
      } finally {
        if (!next.done) await responses.return(undefined);
      }
      const pause = course.after(next.value);
      if (pause === undefined) break;
      await wait(pause, call.signal);
    }
  } catch (error) {
    // Once every run has ended, closing the client no longer matters.
    if (!(error instanceof CallError && plan.reader.finished)) throw error;
  } finally {
    release();
  }
  plan.reader.checkFinished();
}

function attempt(
  transport: Transport,
  step: Step,
  settings: Settings,
  signal: AbortSignal,
): Attempt<FrameResponse> {
  switch (step.rpc) {
    case "run":
      return transport.attemptRun(step.request, settings, signal);
    case "runBatch":
      return transport.attempt(rpc.runBatch, step.request, settings, signal);
    case "attachRun":
      return transport.attempt(rpc.attachRun, step.request, settings, signal);
    case "getRun": {
      const request = create(wire.GetRunRequestSchema, { idempotencyKey: step.key });
      return expectRun(step.knownRun, transport.attempt(rpc.getRun, request, settings, signal));
    }
  }
}

/** Reads an answer of GetRun, which has no frames, and checks that it is about the known run. */
// biome-ignore lint/correctness/useYield: It is an attempt like the others, with nothing to yield.
async function* expectRun(known: string, responses: Attempt<wire.GetRunResponse>): Attempt<never> {
  let same = true;
  for (;;) {
    const { done, value } = await responses.next();
    if (done) return same ? value : forgotten();
    same = !known || value.run?.runId === known;
  }
}

/** Decides what follows each attempt. It does no I/O. */
class Course {
  step: Step;
  readonly #plan: Plan;
  readonly #pauses: Pauses;
  readonly #resumeForMs: number;
  #answeredAt: number | undefined;
  #lostAt: number | undefined;
  #progress = 0;

  constructor(plan: Plan, { retries, resumeForMs }: Transport, deadline: Date | undefined) {
    this.step = plan.first;
    this.#plan = plan;
    this.#pauses = new Pauses(retries, deadline);
    this.#resumeForMs = resumeForMs;
  }

  noteResponse(): void {
    this.#answeredAt ??= performance.now();
  }

  /** Returns the pause before the next step, or undefined if the reader has all there will be. */
  after(end: CallError | undefined): number | undefined {
    const answeredAt = this.#answeredAt;
    this.#answeredAt = undefined;
    if (this.#plan.reader.finished) return undefined;
    // After a loss, a refusal no longer means that nothing has run.
    const error = end && this.#lostAt !== undefined ? new CallError(end.status, end.message) : end;
    if (!this.#plan.resumable || error?.refused || error?.notSent) {
      return error && this.#pauses.afterRefusal(error);
    }

    const missing = error?.status === "NOT_FOUND";
    if (missing && "knownRun" in this.step && this.step.knownRun) throw forgotten();
    if (this.step.rpc === "getRun" && (!error || missing)) {
      this.step = this.#plan.first;
      return 0;
    }
    const pause = !error || LOST.has(error.status) ? this.#pauseToResume(answeredAt) : undefined;
    if (pause !== undefined) this.step = this.#plan.resume();
    else if (error) throw error;
    return pause;
  }

  #pauseToResume(answeredAt: number | undefined): number | undefined {
    const now = performance.now();
    const { progress } = this.#plan.reader;
    const steady = answeredAt !== undefined && now - answeredAt >= STEADY_MS;
    if (this.#lostAt === undefined || steady || progress > this.#progress) {
      this.#lostAt = now;
      this.#progress = progress;
      this.#pauses.reset();
    }
    const pause = this.#pauses.next();
    const inTime = pause !== undefined && now + pause <= this.#lostAt + this.#resumeForMs;
    return inTime ? pause : undefined;
  }
}
