import { useEffect, useRef, useState } from "react";
import type { Block } from "../api";
import type { Draft } from "../drafts";
import { useRun } from "../hooks";
import type { Run } from "../run";
import { CopyAs } from "../snippets/CopyAs";
import { Tabs } from "../Tabs";
import { Logs } from "./Logs";
import { Outputs, Pins } from "./Outputs";
import { FailureNotice, Status } from "./Status";

const VIEWS = ["Outputs", "Logs", "Copy as"] as const;

interface Props {
  block: Block;
  draft: Draft;
  run: Run | undefined;
}

export function ResultPanel({ block, draft, run }: Props) {
  useRun(run, (current) => current.revision);
  const [view, setView] = useState<(typeof VIEWS)[number]>("Outputs");
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    if (run?.state !== "running") return;
    setView((old) => (old === "Copy as" ? "Outputs" : old));
    // On a narrow screen this panel is below the form.
    panel.current?.scrollIntoView({ block: "nearest" });
  }, [run]);

  return (
    <section ref={panel} className="panel result" aria-label="Result">
      <div className="bar">
        <Tabs
          label="View of the result"
          names={VIEWS}
          chosen={view}
          onChoose={setView}
          counts={{ Outputs: run?.outputs.length, Logs: run?.logs.length }}
        />
      </div>
      {view !== "Copy as" && run?.failure && <FailureNotice failure={run.failure} />}
      {view === "Outputs" &&
        (run?.outputs.length ? (
          <Outputs key={run.id} block={block} run={run} />
        ) : (
          <Pins block={block} />
        ))}
      {view === "Logs" && <Logs key={run?.id} run={run} />}
      {view === "Copy as" && <CopyAs block={block} draft={draft} />}
      <Status run={run} />
    </section>
  );
}
