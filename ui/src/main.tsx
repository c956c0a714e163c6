import { createRoot } from "react-dom/client";
import { App } from "./App";
import { canKeepDigits } from "./json";

createRoot(document.getElementById("page") as HTMLElement).render(
  canKeepDigits() ? (
    <App />
  ) : (
    <p className="notice bad">This browser would round large numbers. Please use a newer one.</p>
  ),
);
