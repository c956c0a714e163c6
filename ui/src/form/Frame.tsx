import { type ReactNode, useContext, useId } from "react";
import { FormContext, isWithin } from "./context";

/** The attributes that tie a control to its label, its help and its violations. */
export interface Control {
  id: string;
  "aria-describedby": string;
  "aria-invalid": boolean;
  "aria-required": boolean;
}

interface Props {
  pointer: string;
  label: string;
  /** Rows of lists and maps have their label only for screen readers. */
  isBare?: boolean;
  /** Whether the field has no fields within it, which would show their own violations. */
  isLeaf?: boolean;
  isRequired: boolean;
  type: string;
  help?: string;
  action?: ReactNode;
  children: (control: Control) => ReactNode;
}

/** Surrounds an editor with its label, help and violations. */
export function Frame(props: Props) {
  const { pointer, label, isBare, isLeaf, isRequired, type, help, action, children } = props;
  const id = useId();
  const violations = useContext(FormContext).violations.filter(({ path }) =>
    isLeaf ? isWithin(path, pointer) : path === pointer,
  );
  return (
    <div className="field" data-pointer={pointer}>
      <div className={isBare ? "unseen" : "label"}>
        <label id={`${id}-label`} htmlFor={id}>
          {label}
        </label>
        <span className="type">{isRequired && !isBare ? `${type} · required` : type}</span>
        {action}
      </div>
      {children({
        id,
        "aria-describedby": `${id}-help`,
        "aria-invalid": violations.length > 0,
        "aria-required": isRequired,
      })}
      <div id={`${id}-help`}>
        {violations.map(({ path, message }) => (
          <p key={path + message} className="violation">
            {path === pointer ? message : `${path.slice(pointer.length)}: ${message}`}
          </p>
        ))}
        {help && <p className="help">{help}</p>}
      </div>
    </div>
  );
}
