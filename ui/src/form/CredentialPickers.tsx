import { useCallback, useState } from "react";
import { type Block, type Credential, type CredentialField, getCredentials } from "../api";
import type { Draft } from "../drafts";
import { useLoaded } from "../hooks";
import { isText, member, writeLine } from "../json";
import { pointerTo } from "./context";
import { Frame } from "./Frame";
import { titleOf } from "./slots";

interface Props {
  block: Block;
  draft: Draft;
  onChange: (credentials: Draft["credentials"]) => void;
}

/** Returns the providers that the field takes. Another input, such as a model, may select one. */
function providersOf(field: CredentialField, { block, draft }: Props): string[] {
  const choice =
    member(draft.input, field.discriminator) ??
    member(block.input_schema.properties, field.discriminator)?.default;
  const key = isText(choice) ? choice : writeLine(choice ?? null);
  const provider = member(field.discriminator_mapping, key);
  return provider ? [provider] : field.providers;
}

/** The page's runs have no user id, so a credential that has an owner never fits. */
function fits(credential: Credential, field: CredentialField, providers: string[]): boolean {
  const allows = (list: string[], item: string) => list.length === 0 || list.includes(item);
  return (
    !credential.owner &&
    allows(providers, credential.provider) &&
    allows(field.types, credential.type) &&
    (credential.type !== "oauth2" || field.scopes.every((one) => credential.scopes.includes(one)))
  );
}

/** Draws the pickers of either the required or the optional credentials. */
export function CredentialPickers({ required, ...props }: Props & { required: boolean }) {
  return props.block.credential_fields
    .filter((field) => field.required === required)
    .map((field) => <Picker key={field.name} field={field} {...props} />);
}

function Picker({ field, ...props }: Props & { field: CredentialField }) {
  const { block, draft, onChange } = props;
  // The list is read again at each focus, to show a credential that has just been added.
  const [visits, setVisits] = useState(0);
  // biome-ignore lint/correctness/useExhaustiveDependencies: See the comment above.
  const load = useCallback(() => getCredentials(block.name), [block, visits]);
  const { value: all, problem } = useLoaded(load);
  const providers = providersOf(field, props);
  const offered = (all ?? []).filter((credential) => fits(credential, field, providers));
  const chosen = member(draft.credentials, field.name) ?? "";
  const description = member(block.input_schema.properties, field.name)?.description;
  const advice = all && offered.length === 0 && "None fits. Add one with blockhost vault set.";

  function choose(id: string) {
    const others = Object.entries(draft.credentials).filter(([name]) => name !== field.name);
    onChange(Object.fromEntries(id ? [...others, [field.name, id]] : others));
  }

  return (
    <Frame
      pointer={pointerTo([field.name])}
      label={titleOf(field.name, undefined)}
      isLeaf
      isRequired={field.required}
      type={providers.length > 0 && providers.length < 4 ? providers.join(" or ") : "credential"}
      help={[description, problem, advice].filter(isText).join(" ")}
    >
      {(control) => (
        <select
          {...control}
          value={chosen}
          onFocus={() => setVisits(visits + 1)}
          onChange={(event) => choose(event.target.value)}
        >
          <option value="">{field.required ? "Choose…" : "None"}</option>
          {chosen && !offered.some(({ id }) => id === chosen) && (
            <option value={chosen}>{all ? `${chosen} (does not fit)` : chosen}</option>
          )}
          {offered.map(({ id, title, provider, type }) => (
            <option key={id} value={id}>
              {`${id} (${title || `${provider}, ${type}`})`}
            </option>
          ))}
        </select>
      )}
    </Frame>
  );
}
