// The markup with which the form library draws objects and lists.

import type {
  ArrayFieldItemTemplateProps,
  ArrayFieldTemplateProps,
  ObjectFieldTemplateProps,
  RJSFSchema,
} from "@rjsf/utils";
import { type MouseEvent, useContext, useEffect, useRef, useState } from "react";
import { member } from "../json";
import { FormContext, isWithin, pointerTo } from "./context";
import { slotOf } from "./slots";

function ObjectFieldTemplate(props: ObjectFieldTemplateProps) {
  const { schema, formData, fieldPathId, onAddProperty } = props;
  const { violations } = useContext(FormContext);
  const sourceOf = (name: string) => slotOf(member(schema.properties, name) as RJSFSchema)?.source;
  const shown = props.properties.filter(({ name }) => !sourceOf(name)?.hidden);
  const advanced = shown.filter(({ name }) => sourceOf(name)?.advanced);
  const [startsOpen] = useState(
    advanced.length === shown.length ||
      advanced.some(({ name }) => member(formData, name) !== undefined),
  );
  const hasViolation = advanced.some(({ name }) =>
    violations.some(({ path }) => isWithin(path, pointerTo([...fieldPathId.path, name]))),
  );
  const fold = useRef<HTMLDetailsElement>(null);
  useEffect(() => {
    if (hasViolation && fold.current) fold.current.open = true;
  }, [hasViolation]);

  return (
    <div className="members">
      {shown.filter((one) => !advanced.includes(one)).map(({ content }) => content)}
      {schema.additionalProperties && <AddButton label="Add entry" onClick={onAddProperty} />}
      {advanced.length > 0 && (
        <details ref={fold} className="advanced" open={startsOpen}>
          <summary>
            Advanced <span className="count">{advanced.length}</span>
          </summary>
          <div className="members">{advanced.map(({ content }) => content)}</div>
        </details>
      )}
    </div>
  );
}

function ArrayFieldTemplate({ items, canAdd, onAddClick }: ArrayFieldTemplateProps) {
  return (
    <div className="members">
      {items}
      {canAdd && <AddButton label="Add item" onClick={onAddClick} />}
    </div>
  );
}

/** Adds a member, and then moves the focus into it. */
function AddButton({ label, onClick }: { label: string; onClick: (event: MouseEvent) => void }) {
  const button = useRef<HTMLButtonElement>(null);
  const lastBefore = useRef<Element | null | undefined>(undefined);
  useEffect(() => {
    const last = button.current?.previousElementSibling;
    if (lastBefore.current === undefined || last === lastBefore.current) return;
    lastBefore.current = undefined;
    const box = last?.querySelector<HTMLElement>("input, textarea, select");
    box?.focus();
    if (box instanceof HTMLInputElement) box.select();
  });
  return (
    <button
      ref={button}
      type="button"
      className="add"
      onClick={(event) => {
        lastBefore.current = event.currentTarget.previousElementSibling;
        onClick(event);
      }}
    >
      {label}
    </button>
  );
}

function ArrayFieldItemTemplate({ children, buttonsProps, index }: ArrayFieldItemTemplateProps) {
  const { hasRemove, hasMoveUp, onMoveUpItem, onRemoveItem } = buttonsProps;
  return (
    <div className="row">
      {children}
      {hasRemove && (
        <>
          <button
            type="button"
            className="icon"
            aria-label={`Move item ${index + 1} up`}
            aria-disabled={!hasMoveUp}
            onClick={(event) => {
              const button = event.currentTarget;
              if (hasMoveUp) onMoveUpItem(event);
              requestAnimationFrame(() => button.focus());
            }}
          >
            ↑
          </button>
          <RemoveButton label={`Remove item ${index + 1}`} onClick={onRemoveItem} />
        </>
      )}
    </div>
  );
}

/** Removes a row. The focus, which would be lost with it, goes to the button that adds one. */
export function RemoveButton(props: { label: string; onClick: (event: MouseEvent) => void }) {
  return (
    <button
      type="button"
      className="icon"
      aria-label={props.label}
      onClick={(event) => {
        const members = event.currentTarget.closest(".members");
        members?.querySelector<HTMLElement>(":scope > .add")?.focus({ preventScroll: true });
        props.onClick(event);
      }}
    >
      ×
    </button>
  );
}

export const TEMPLATES = {
  ObjectFieldTemplate,
  ArrayFieldTemplate,
  ArrayFieldItemTemplate,
  ButtonTemplates: { SubmitButton: () => null },
};
