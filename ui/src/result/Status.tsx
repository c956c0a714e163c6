import { type Failure, MAX_KEPT, type Run, type Usage } from "../run";
import { counted, duration } from "../words";

const STATES = { running: "Running", done: "Done", failed: "Failed", cancelled: "Cancelled" };

function usageFacts(usage: Usage): string[] {
  const counts: [number, string][] = [
    [usage.credits, "credit"],
    [usage.input_token_count, "input token"],
    [usage.output_token_count, "output token"],
    [usage.cache_read_token_count, "cache read token"],
    [usage.cache_creation_token_count, "cache write token"],
  ];
  return [
    duration(usage.wall_time),
    counted(usage.output_count, "output"),
    ...counts.filter(([count]) => count).map(([count, noun]) => counted(count, noun)),
    ...(usage.provider_cost === null ? [] : [`${usage.provider_cost} ${usage.provider_cost_type}`]),
  ];
}

/** How the run stands, and what it has used. */
export function Status({ run }: { run: Run | undefined }) {
  const isCheck = run?.request.validate_only;
  return (
    <footer className="status">
      <span className="state" role="status" data-state={run?.state}>
        {!run
          ? "Not run yet"
          : isCheck && run.state === "done"
            ? "The input is valid"
            : STATES[run.state]}
      </span>
      {run?.usage && !isCheck && <span className="usage">{usageFacts(run.usage).join(" · ")}</span>}
      {run?.id && <code title="The run's id in the host's log">{run.id}</code>}
      {run?.dropped ? (
        <p className="caution">
          {counted(run.dropped, "later line")} left out: the page keeps at most{" "}
          {MAX_KEPT.toLocaleString("en")} outputs, as many log lines, and 500 MB.
        </p>
      ) : null}
    </footer>
  );
}

/** Moves the focus to the field at this JSON Pointer, or to the nearest one around it. */
function goTo(pointer: string): void {
  for (let at = pointer; at; at = at.slice(0, at.lastIndexOf("/"))) {
    const field = document.querySelector(`[data-pointer="${CSS.escape(at)}"]`);
    const control = field?.querySelector<HTMLElement>("input, textarea, select, .add");
    if (!control) continue;
    control.closest("details")?.setAttribute("open", "");
    control.focus();
    return;
  }
}

export function FailureNotice({ failure }: { failure: Failure }) {
  const { code, message, exception_type, violations = [] } = failure;
  const isOfInput = code === "INVALID_INPUT";
  return (
    <div className="notice bad failure" role="alert">
      <strong>{code}</strong> <code>{exception_type}</code>
      {!(isOfInput && violations.length > 0) && <pre>{message}</pre>}
      {code === "BLOCK_EXCEPTION" && <p className="help">The traceback is in the host's log.</p>}
      <ul>
        {violations.map(({ path, message }) => (
          <li key={path + message}>
            {isOfInput && path ? (
              <button type="button" className="link code" onClick={() => goTo(path)}>
                {path}
              </button>
            ) : (
              <code>{path}</code>
            )}{" "}
            {message}
          </li>
        ))}
      </ul>
    </div>
  );
}
