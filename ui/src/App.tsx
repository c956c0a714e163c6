import { useEffect, useState } from "react";
import type { Block, Catalog } from "./api";
import { BlockList } from "./BlockList";
import { BlockView } from "./BlockView";
import { Contained } from "./Contained";
import { useCatalog, useChosenName } from "./hooks";
import { LoadFailures } from "./LoadFailures";
import { TokenForm } from "./TokenForm";
import { counted } from "./words";

export function App() {
  const [{ catalog, problem, needsToken }, retry] = useCatalog();
  const name = useChosenName();
  useEffect(() => {
    document.title = name ? `${name} · blockhost` : "blockhost";
  }, [name]);

  if (needsToken) return <TokenForm onSubmit={retry} />;
  const trouble = problem && (
    <p className="notice warning" role="alert">
      {problem} The page keeps trying.
    </p>
  );
  if (!catalog) return <main className="centered">{trouble}</main>;
  return (
    <div className={name ? "layout with-block" : "layout"}>
      <BlockList blocks={catalog.blocks} chosen={name} />
      <div className="notices">
        {trouble}
        <LoadFailures failures={catalog.load_failures} />
      </div>
      <main>
        {name ? <Chosen key={name} catalog={catalog} name={name} /> : <Welcome catalog={catalog} />}
      </main>
    </div>
  );
}

/** Shows a block. If an edit breaks its file, the form stays as it was until the block is back. */
function Chosen({ catalog, name }: { catalog: Catalog; name: string }) {
  const served = catalog.blocks.find((block) => block.name === name);
  const [last, setLast] = useState<Block>();
  if (served && served !== last) setLast(served);
  const block = served ?? last;
  return (
    <>
      <a className="back" href="./#">
        ← All blocks
      </a>
      {block ? (
        <Contained
          retryAt={block}
          fallback={<p className="notice bad">The page cannot show this block's schema.</p>}
        >
          <BlockView key={block.id} block={block} isServed={served !== undefined} />
        </Contained>
      ) : (
        <div className="centered">
          <h1>No block is called {name}</h1>
          <p className="muted">It appears here as soon as the host has loaded it.</p>
        </div>
      )}
    </>
  );
}

function Welcome({ catalog }: { catalog: Catalog }) {
  return (
    <div className="centered">
      <img src="icon.svg" alt="" width="48" height="48" />
      <h1>This host serves {counted(catalog.blocks.length, "block")}</h1>
      {catalog.blocks.length > 0 ? (
        <p className="muted">Choose one to run it, or to copy a call for your own code.</p>
      ) : (
        <p className="muted">
          Write one with <code>blockhost new Greet --dir my_blocks</code>.
        </p>
      )}
      <p className="muted">
        <kbd>/</kbd> searches, and <kbd>Ctrl</kbd> <kbd>Enter</kbd> runs.
      </p>
      <a className="muted small" href="licenses.txt">
        Licences
      </a>
    </div>
  );
}
