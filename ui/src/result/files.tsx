import { useCallback, useState } from "react";
import { type FileInfo, filePath, getFile, getFileInfo, hasToken, messageOf } from "../api";
import { dataUriOf, download, save } from "../blobs";
import { useLoaded } from "../hooks";
import { byteSize } from "../words";

const MAX_IMAGE_BYTES = 20 << 20;
export const DATA_URI = /^data:([\w.+-]+\/[\w.+-]+)(?:;[^,;]+)*;base64,/;
/** How the base64 of each kind of image begins. */
const SIGNATURES: [RegExp, string][] = [
  [/^iVBORw0KGg/, "image/png"],
  [/^\/9j\//, "image/jpeg"],
  [/^R0lGOD/, "image/gif"],
  [/^UklGR.{6}XRUJQ/, "image/webp"],
];

interface CardProps {
  info: FileInfo;
  image: string | undefined;
  onSave: () => Promise<void>;
}

function Card({ info, image, onSave }: CardProps) {
  const [problem, setProblem] = useState("");
  return (
    <figure className="file">
      {image && <img src={image} alt={info.name} />}
      <figcaption>
        <span className="name">{info.name}</span>
        <span className="muted small">{byteSize(info.size)}</span>
        <button
          type="button"
          className="link"
          aria-label={`Download ${info.name}`}
          onClick={() => onSave().catch((error) => setProblem(messageOf(error)))}
        >
          Download
        </button>
      </figcaption>
      {problem && <p className="violation">{problem}</p>}
    </figure>
  );
}

/** A file on the host. */
export function StoredFile({ reference }: { reference: string }) {
  const { value, problem } = useLoaded(
    useCallback(async () => {
      const info = await getFileInfo(reference);
      const isShown = info.media_type.startsWith("image/") && info.size <= MAX_IMAGE_BYTES;
      return { info, image: isShown ? await dataUriOf(await getFile(reference)) : undefined };
    }, [reference]),
  );
  if (!value) {
    return (
      <p className="file">
        <code>{reference}</code> {problem && <span className="muted">cannot be read.</span>}
      </p>
    );
  }
  // A link streams to disk, but cannot carry a token.
  const onSave = async () =>
    hasToken()
      ? save([await getFile(reference)], value.info.name)
      : download(filePath(reference), value.info.name);
  return <Card {...value} onSave={onSave} />;
}

/** A file within a value, as a data URI or as bare base64. */
export function InlineFile({ text }: { text: string }) {
  const [start = "", declared] = DATA_URI.exec(text) ?? [];
  const base64 = text.slice(start.length);
  const type = declared ?? SIGNATURES.find(([signature]) => signature.test(base64))?.[1] ?? "";
  const size = Math.floor((base64.length * 3) / 4) - (base64.slice(-2).split("=").length - 1);
  const extension = /\/([a-z0-9]{2,4})(\+|$)/.exec(type)?.[1] ?? "bin";
  const info = { name: `data.${extension}`, media_type: type, size };
  const isShown = type.startsWith("image/") && size <= MAX_IMAGE_BYTES;
  const onSave = async () =>
    save([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], info.name);
  return (
    <Card
      info={info}
      image={isShown ? `data:${type};base64,${base64}` : undefined}
      onSave={onSave}
    />
  );
}
