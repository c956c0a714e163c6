import type { LoadFailure } from "./api";
import { counted } from "./words";

const MAX_UNFOLDED = 3;

export function LoadFailures({ failures }: { failures: LoadFailure[] }) {
  if (failures.length === 0) return null;
  return (
    <details className="notice bad failures" open={failures.length <= MAX_UNFOLDED}>
      <summary>{counted(failures.length, "load failure")}</summary>
      <ul aria-live="polite">
        {failures.map(({ path, line, block, message }) => (
          <li key={`${path}:${line}:${block}:${message}`}>
            <code>{line ? `${path}:${line}` : path}</code> <strong>{block}</strong>
            <pre>{message}</pre>
          </li>
        ))}
      </ul>
    </details>
  );
}
