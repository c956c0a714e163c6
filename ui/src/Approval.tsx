interface Props {
  block: string;
  onApprove: () => void;
  onClose: () => void;
}

function open(dialog: HTMLDialogElement | null): void {
  dialog?.showModal();
}

/** Asks before each run of a sensitive action. The focus starts on the answer that runs nothing. */
export function Approval({ block, onApprove, onClose }: Props) {
  return (
    <dialog ref={open} aria-label="Approval" onClose={onClose}>
      <h2>Run {block}?</h2>
      <p>This block is a sensitive action. What it does may be impossible to undo.</p>
      <form method="dialog">
        <button type="submit">Do not run</button>
        <button type="submit" className="primary" onClick={onApprove}>
          Approve and run
        </button>
      </form>
    </dialog>
  );
}
