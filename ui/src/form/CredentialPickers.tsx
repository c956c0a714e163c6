import { useCallback, useState } from "react";
import { type Block, type Credential, type CredentialField, getCredentials } from "../api";
import { type Draft, userOf } from "../drafts";
import { useLoaded } from "../hooks";
import { isText, member, writeLine } from "../json";
import { pointerTo } from "./context";
import { Frame } from "./Frame";
import { titleOf } from "./slots";

const NONE_FITS =
  "No credential fits. Add one to the host's vault with blockhost vault set, " +
  "or add a [credentials.ID] table to its configuration file and restart it.";

interface Props {
  block: Block;
  draft: Draft;
  onChange: (choice: Pick<Draft, "credentials" | "owners">) => void;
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

function fits(credential: Credential, field: CredentialField, providers: string[]): boolean {
  const allows = (list: string[], item: string) => list.length === 0 || list.includes(item);
  return (
    allows(providers, credential.provider) &&
    allows(field.types, credential.type) &&
    (credential.type !== "oauth2" || field.scopes.every((one) => credential.scopes.includes(one)))
  );
}

function without(record: Record<string, string>, key: string): Record<string, string> {
  return Object.fromEntries(Object.entries(record).filter(([name]) => name !== key));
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
  // A run is for one user, so all of its credentials that have an owner need the same one.
  const owners = without(draft.owners, field.name);
  const user = userOf({ owners });
  const offered = (all ?? [])
    .filter((credential) => fits(credential, field, providers))
    .filter(({ owner }) => !owner || !user || owner === user);
  const chosen = member(draft.credentials, field.name) ?? "";
  const description = member(block.input_schema.properties, field.name)?.description;
  const advice = all && offered.length === 0 && NONE_FITS;
  const chosenOwner = member(draft.owners, field.name);
  const note = chosenOwner ? `The run is for the user ${chosenOwner}.` : undefined;

  function choose(id: string) {
    const others = without(draft.credentials, field.name);
    const owner = offered.find((credential) => credential.id === id)?.owner ?? "";
    onChange({
      credentials: id ? { ...others, [field.name]: id } : others,
      owners: { ...owners, [field.name]: owner },
    });
  }

  return (
    <Frame
      pointer={pointerTo([field.name])}
      label={titleOf(field.name, undefined)}
      isLeaf
      isRequired={field.required}
      type={providers.length > 0 && providers.length < 4 ? providers.join(" or ") : "credential"}
      help={[description, problem, advice, note].filter(isText).join(" ")}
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
          {offered.map(({ id, title, provider, type, owner }) => (
            <option key={id} value={id}>
              {`${id} (${title || `${provider}, ${type}`}${owner && `, owned by ${owner}`})`}
            </option>
          ))}
        </select>
      )}
    </Frame>
  );
}
