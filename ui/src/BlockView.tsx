import { useCallback, useEffect, useMemo, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { Approval } from "./Approval";
import { type Block, getFixtureInputs } from "./api";
import { Contained } from "./Contained";
import { formSchema, userOf } from "./drafts";
import { CredentialPickers } from "./form/CredentialPickers";
import { FormContext, openViolations } from "./form/context";
import { InputForm } from "./form/InputForm";
import { JsonView } from "./form/JsonView";
import { useKeys, useLoaded, useRun } from "./hooks";
import type { JsonObject } from "./json";
import { ResultPanel } from "./result/ResultPanel";
import { Run } from "./run";
import { Tabs } from "./Tabs";
import { useDraft } from "./useDraft";
import { categoryName } from "./words";

const VIEWS = ["Form", "JSON"] as const;

/** The last run of each block. It goes on while another block is shown. */
const lastRuns = new Map<string, Run>();

export function BlockView({ block, isServed }: { block: Block; isServed: boolean }) {
  const [view, setView] = useState<(typeof VIEWS)[number]>("Form");
  const [jsonProblem, setJsonProblem] = useState("");
  const { draft, edition, change, replace, undo } = useDraft(block, jsonProblem !== "");
  const [uploads, setUploads] = useState(0);
  const [isAsking, setAsking] = useState(false);
  const [run, setRun] = useState(lastRuns.get(block.id));
  const state = useRun(run, (current) => current.state);
  const fixtures = useLoaded(useCallback(() => getFixtureInputs(block.name), [block])).value ?? [];
  const schema = useMemo(() => formSchema(block), [block]);
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus({ preventScroll: true }), []);

  const obstacle =
    (!isServed && "The host does not serve this block now. Your input is kept.") ||
    (block.disabled && "This block is disabled.") ||
    (jsonProblem && "The JSON has a mistake.") ||
    (uploads > 0 && "A file is on its way to the host.");
  const canRun = !obstacle && state !== "running";

  function start(options: JsonObject) {
    const { input, credentials } = draft;
    const context = { user_id: userOf(draft) };
    const started = new Run(block.name, { input, credentials, context, ...options });
    lastRuns.set(block.id, started);
    setRun(started);
  }

  function submit() {
    if (canRun && block.is_sensitive_action) setAsking(true);
    else if (canRun) start({});
  }

  // A key that is being renamed only reaches the input when its box loses the focus.
  const runButton = useRef<HTMLButtonElement>(null);
  useKeys((event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || isAsking) return;
    event.preventDefault();
    if ((event.target as Element).matches(".key")) flushSync(() => runButton.current?.focus());
    if (canRun) runButton.current?.click();
  });

  const fields = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (state !== "failed") return;
    fields.current
      ?.querySelector(".violation")
      ?.closest(".field")
      ?.scrollIntoView({ block: "nearest" });
  }, [state]);

  const pickers = { block, draft, onChange: change };
  const context = {
    input: draft.input,
    definitions: schema.$defs,
    violations: openViolations(run, draft),
    countUpload: (step: number) => setUploads((count) => count + step),
  };
  return (
    <div className="block">
      <header>
        <div className="title">
          <h1 ref={heading} tabIndex={-1}>
            {block.name}
          </h1>
          {block.categories.map((category) => (
            <span key={category} className="badge">
              {categoryName(category)}
            </span>
          ))}
          {block.is_sensitive_action && <span className="badge warning">Needs approval</span>}
        </div>
        <p className="description">{block.description.trim()}</p>
      </header>

      <section className="panel input" aria-label="Input">
        <div className="bar">
          <Tabs
            label="View of the input"
            names={VIEWS}
            chosen={view}
            onChoose={(name) => jsonProblem || setView(name)}
          />
          {undo && (
            <button type="button" className="quiet" onClick={undo}>
              Undo
            </button>
          )}
          {fixtures.map((input, index) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: A fixture's inputs have only an order.
            <button key={index} type="button" className="quiet" onClick={() => replace(input)}>
              {index === 0 ? "Fill in fixture" : `Fixture ${index + 1}`}
            </button>
          ))}
          <button type="button" className="quiet" onClick={() => replace({})}>
            Clear
          </button>
        </div>
        <div ref={fields} className="fields">
          <FormContext value={context}>
            <CredentialPickers required {...pickers} />
            <Contained
              key={`${view} ${edition}`}
              fallback={
                <p className="notice warning">No form fits this schema. Use the JSON tab.</p>
              }
            >
              {view === "Form" ? (
                <InputForm
                  schema={schema}
                  input={draft.input}
                  onChange={(input) => change({ input })}
                />
              ) : (
                <JsonView
                  schema={block.input_schema}
                  input={draft.input}
                  onChange={(input) => change({ input })}
                  onProblem={setJsonProblem}
                />
              )}
            </Contained>
            <CredentialPickers required={false} {...pickers} />
          </FormContext>
        </div>
        <div className="actions">
          <button
            ref={runButton}
            type="button"
            className="primary"
            title="Ctrl+Enter"
            aria-disabled={!canRun}
            onClick={submit}
          >
            Run
          </button>
          {state === "running" ? (
            <button type="button" onClick={() => run?.cancel()}>
              Cancel
            </button>
          ) : (
            <button
              type="button"
              title="Check the input, and do not run the block"
              aria-disabled={!canRun}
              // The second half of a double click on Cancel must not start anything.
              onClick={(event) => canRun && event.detail < 2 && start({ validate_only: true })}
            >
              Validate
            </button>
          )}
          <span className="muted small">{obstacle}</span>
        </div>
      </section>

      <ResultPanel block={block} draft={draft} run={run} />
      {isAsking && (
        <Approval
          block={block.name}
          onApprove={() => start({ approved: true })}
          onClose={() => setAsking(false)}
        />
      )}
    </div>
  );
}
