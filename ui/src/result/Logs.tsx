import type { Log, Run } from "../run";
import { Rows } from "./Rows";

const CLOCK = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
});

export function Logs({ run }: { run: Run | undefined }) {
  if (!run?.logs.length) {
    return <p className="empty muted">What the block logs or prints appears here.</p>;
  }
  return (
    <Rows
      label="Logs"
      count={run.logs.length}
      isGrowing={run.state === "running"}
      row={(index) => {
        const { time, level, message } = run.logs[index] as Log;
        return (
          <div className="log" data-level={level}>
            <time>{CLOCK.format(time * 1000)}</time>
            <span className="level">{level}</span>
            <pre>{message}</pre>
          </div>
        );
      }}
    />
  );
}
