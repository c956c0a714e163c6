package blockhost.client;

import blockhost.v1.PutCredentialRequest;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A credential for {@link Client#putCredential}. Immutable. Printing it shows no secret. */
public final class Credential {
  final PutCredentialRequest request;

  private Credential(PutCredentialRequest request) {
    this.request = request;
  }

  /** Begins a credential, such as {@code builder("alice-github", "github", "api_key")}. */
  public static Builder builder(String id, String provider, String type) {
    return new Builder(id, provider, type);
  }

  @Override
  public String toString() {
    return "Credential[id=%s, provider=%s, type=%s, fields=(hidden)]"
        .formatted(request.getId(), request.getProvider(), request.getType());
  }

  /** The type decides which fields are needed. The other settings are optional. */
  public static final class Builder {
    private final PutCredentialRequest.Builder request = PutCredentialRequest.newBuilder();
    private final Map<String, Object> fields = new LinkedHashMap<>();

    private Builder(String id, String provider, String type) {
      request.setId(id).setProvider(provider).setType(type);
    }

    /** Sets one of the type's fields, such as {@code api_key} or {@code scopes}. */
    public Builder field(String name, Object value) {
      fields.put(Objects.requireNonNull(name), value);
      return this;
    }

    /** A name for people, which listings show. */
    public Builder title(String title) {
      request.setTitle(title);
      return this;
    }

    /** Makes it serve only runs whose context has this {@code user_id}. */
    public Builder owner(String userId) {
      request.setOwner(userId);
      return this;
    }

    /** Makes it serve only these blocks. By default it serves all. */
    public Builder allowedBlocks(List<String> blocks) {
      request.clearAllowedBlocks().addAllAllowedBlocks(blocks);
      return this;
    }

    public Credential build() {
      return new Credential(request.setFieldsJson(Json.writeSecret(fields)).build());
    }
  }
}
