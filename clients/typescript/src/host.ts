/// <reference lib="esnext.disposable" preserve="true" />

// Starts `blockhost serve` as a child. The child exits when its standard input closes, and the
// kernel closes it however this process ends.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { StartError } from "./errors.js";

const DEFAULT_START_TIMEOUT_MS = 120_000;
const DEFAULT_STOP_TIMEOUT_MS = 60_000;
const KEPT_LOG_LINES = 20;

export interface HostOptions {
  /** How to start blockhost, such as `["python", "-m", "blockhost"]`. Default `["blockhost"]`. */
  command?: readonly string[] | undefined;
  /** Added to this process's environment. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  cwd?: string | undefined;
  /** How long to wait until the host is ready. Default 120,000. */
  timeoutMs?: number | undefined;
  /** Gets each line of the host's log. By default they go to standard error. */
  onLog?: ((line: string) => void) | undefined;
}

/** A running host. It does not keep this process alive, and ends when this process does. */
export interface Host extends AsyncDisposable {
  /** For `new Client(address)`. */
  readonly address: string;
  /** One for each `--listen`. */
  readonly addresses: readonly string[];
  /** The address of the admin port, if it is on. */
  readonly admin: string | undefined;
  readonly pid: number;
  /** Lets the host drain, and kills it after `timeoutMs`, by default 60,000. Safe to repeat. */
  stop(timeoutMs?: number): Promise<void>;
}

interface ReadyLine {
  listen: [string, ...string[]];
  admin?: string;
  pid: number;
}

/**
 * Starts `blockhost serve ...args` and waits until it is ready. It listens on a free loopback port
 * unless `args` has `--listen`.
 *
 * @throws StartError if the host cannot be started, exits, or is not ready in time.
 */
export async function startHost(
  args: readonly string[] = [],
  options: HostOptions = {},
): Promise<Host> {
  const listen = args.some((arg) => /^--listen(=|$)/.test(arg)) ? [] : ["--listen", "127.0.0.1:0"];
  const { timeoutMs = DEFAULT_START_TIMEOUT_MS, onLog = console.error } = options;
  const [program = "", ...prefix] = options.command ?? ["blockhost"];
  const child = spawn(program, [...prefix, "serve", "--exit-with-stdin", ...listen, ...args], {
    env: { ...process.env, ...options.env },
    cwd: options.cwd,
  });
  child.stdin.on("error", () => {}); // The exit says more than a broken pipe does.
  const ending = endingOf(child, program);
  const log = followLog(child, onLog);

  const ready = await within(timeoutMs, Promise.race([readyLine(child), ending]));
  if (typeof ready !== "object") {
    await stop(child, ending, 0);
    // A grandchild can hold the pipe open.
    await within(1000, log.closed);
    letGo(child);
    const cause = ready ?? `${program} was not ready after ${timeoutMs} ms`;
    throw new StartError([cause, ...log.lastLines].join("\n"));
  }
  letGo(child);
  const stopHost = (limit = DEFAULT_STOP_TIMEOUT_MS) => stop(child, ending, limit);
  return {
    address: ready.listen[0],
    addresses: ready.listen,
    admin: ready.admin,
    pid: ready.pid,
    stop: stopHost,
    [Symbol.asyncDispose]: () => stopHost(),
  };
}

/** Resolves when the child is gone, with the message to report if it never became ready. */
function endingOf(child: ChildProcessWithoutNullStreams, program: string): Promise<string> {
  return new Promise((resolve) => {
    child.on("error", ({ message }) =>
      resolve(`cannot start ${program} (${message}): put it on PATH, or set the option "command"`),
    );
    child.on("exit", (status, signal) =>
      resolve(`${program} ended with ${signal ?? `status ${status}`} before it was ready`),
    );
  });
}

function followLog(child: ChildProcessWithoutNullStreams, onLog: (line: string) => void) {
  const lastLines: string[] = [];
  const lines = createInterface({ input: child.stderr }).on("line", (line) => {
    if (lastLines.push(line) > KEPT_LOG_LINES) lastLines.shift();
    onLog(line);
  });
  return { lastLines, closed: new Promise((resolve) => lines.once("close", resolve)) };
}

function readyLine(child: ChildProcessWithoutNullStreams): Promise<ReadyLine> {
  return new Promise((resolve) => {
    createInterface({ input: child.stdout }).on("line", (line) => {
      try {
        const parsed = JSON.parse(line);
        if (parsed.ready === true) resolve(parsed);
      } catch {
        // A wrapper such as `uv run` may print lines of its own.
      }
    });
  });
}

function letGo(child: ChildProcessWithoutNullStreams): void {
  child.unref();
  for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref();
}

async function stop(
  child: ChildProcessWithoutNullStreams,
  ending: Promise<string>,
  timeoutMs: number,
): Promise<void> {
  child.ref();
  child.stdin.end();
  if (!(await within(timeoutMs, ending))) child.kill("SIGKILL");
  await ending;
}

/** Gives undefined if the time runs out. */
async function within<T>(timeoutMs: number, promise: Promise<T>): Promise<T | undefined> {
  const timer = new AbortController();
  // A timer reads anything longer, Infinity included, as 1 ms.
  const delay = Math.min(timeoutMs, 2 ** 31 - 1);
  try {
    return await Promise.race([promise, sleep(delay, undefined, { signal: timer.signal })]);
  } finally {
    timer.abort();
  }
}
