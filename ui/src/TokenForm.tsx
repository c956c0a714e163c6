import { useState } from "react";
import { hasToken, setToken } from "./api";

export function TokenForm({ onSubmit }: { onSubmit: () => void }) {
  const [text, setText] = useState("");
  const [problem, setProblem] = useState(hasToken() ? "The host did not accept that token." : "");
  return (
    <main className="centered">
      <form
        className="token"
        onSubmit={(event) => {
          event.preventDefault();
          // A browser refuses to put other characters into a header.
          if (!/^[ -~]+$/.test(text.trim()))
            return setProblem("A token has only ASCII characters.");
          setToken(text.trim());
          onSubmit();
        }}
      >
        <img src="icon.svg" alt="" width="40" height="40" />
        <h1>This host needs a token</h1>
        <p className="muted">The page keeps it until you close this tab.</p>
        <input
          ref={focus}
          type="password"
          aria-label="Token"
          autoComplete="off"
          required
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        {problem && (
          <p className="violation" role="alert">
            {problem}
          </p>
        )}
        <button type="submit" className="primary">
          Continue
        </button>
      </form>
    </main>
  );
}

function focus(element: HTMLElement | null): void {
  element?.focus();
}
