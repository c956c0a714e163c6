import { useEffect, useMemo, useState } from "react";
import type { Block } from "./api";
import { type Draft, loadDraft, saveDraft, withInput } from "./drafts";
import { type JsonObject, writeLine } from "./json";

interface State {
  draft: Draft;
  /** The text of the schema that the draft was fitted to. */
  shape: string;
  /** Grows when the input is replaced as a whole, so that the editors start afresh. */
  edition: number;
  /** The input that was just replaced. */
  replaced?: JsonObject;
}

/**
 * Holds a block's draft, and fits it to the block again whenever the schema changes.
 * `hasUnsavedText` says that an editor has text which is not in the draft, and must not lose it.
 */
export function useDraft(block: Block, hasUnsavedText: boolean) {
  const shape = useMemo(() => writeLine(block.input_schema as JsonObject), [block]);
  const [state, setState] = useState<State>(() => ({ draft: loadDraft(block), shape, edition: 0 }));
  const { draft, edition, replaced } = state;
  if (state.shape !== shape) {
    setState({ draft: loadDraft(block), shape, edition: hasUnsavedText ? edition : edition + 1 });
  }
  useEffect(() => saveDraft(block, draft), [block, draft]);

  function change(changes: Partial<Draft>) {
    setState((old) => ({ ...old, draft: { ...old.draft, ...changes }, replaced: undefined }));
  }

  function put(input: JsonObject, replaced?: JsonObject) {
    setState({ draft: withInput(draft, block, input), shape, edition: edition + 1, replaced });
  }

  return {
    draft,
    edition,
    change,
    replace: (input: JsonObject) =>
      put(input, replaced ?? (isBlank(block, draft) ? undefined : draft.input)),
    undo: replaced && (() => put(replaced)),
  };
}

function isBlank(block: Block, draft: Draft): boolean {
  return writeLine(draft.input) === writeLine(withInput(draft, block, {}).input);
}
