import { createContext } from "react";
import type { Draft } from "../drafts";
import { type Json, type JsonObject, member, writeLine } from "../json";
import type { Run, Violation } from "../run";
import type { Definitions } from "../schema";

export const FormContext = createContext({
  definitions: undefined as Definitions,
  input: {} as JsonObject,
  violations: [] as Violation[],
  /** Is called with 1 when an upload begins, and with -1 when it ends. */
  countUpload: (_step: number) => {},
});

/** Returns the JSON Pointer of a path, which is how a violation names a field. */
export function pointerTo(path: readonly (string | number)[]): string {
  return path.map((key) => `/${`${key}`.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

export function isWithin(pointer: string, outer: string): boolean {
  return `${pointer}/`.startsWith(`${outer}/`);
}

/** Returns the JSON text of the value at this pointer, or "" if there is none. */
export function textAt(whole: JsonObject, pointer: string): string {
  let value: Json | undefined = whole;
  for (const step of pointer.split("/").slice(1)) {
    const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
    value = value && typeof value === "object" ? member(value as JsonObject, key) : undefined;
  }
  return value === undefined ? "" : writeLine(value);
}

/** Returns the run's violations of the input, without those whose value has been changed since. */
export function openViolations(run: Run | undefined, draft: Draft): Violation[] {
  if (run?.failure?.code !== "INVALID_INPUT") return [];
  const sent = { ...(run.request.input as JsonObject), ...(run.request.credentials as JsonObject) };
  const now = { ...draft.input, ...draft.credentials };
  return (run.failure.violations ?? []).filter(
    ({ path }) => textAt(sent, path) === textAt(now, path),
  );
}
