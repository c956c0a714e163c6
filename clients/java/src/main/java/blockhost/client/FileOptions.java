package blockhost.client;

import java.time.Duration;
import java.util.Objects;

/** The settings of an upload. Every one is optional. */
public final class FileOptions {
  static final FileOptions DEFAULTS = builder().build();

  final String name;
  final String mediaType;
  final Duration deadline;

  private FileOptions(Builder builder) {
    name = builder.name;
    mediaType = builder.mediaType;
    deadline = builder.deadline;
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Collects the settings. */
  public static final class Builder {
    private String name = "";
    private String mediaType = "";
    private Duration deadline;

    private Builder() {}

    /** A label for the file. By default it is a path's file name, and otherwise "file". */
    public Builder name(String name) {
      this.name = Objects.requireNonNull(name);
      return this;
    }

    /** Such as "application/pdf". By default it follows from the name's extension. */
    public Builder mediaType(String mediaType) {
      this.mediaType = Objects.requireNonNull(mediaType);
      return this;
    }

    /** The gRPC deadline, retries included. By default there is none. */
    public Builder deadline(Duration deadline) {
      this.deadline = Objects.requireNonNull(deadline);
      return this;
    }

    public FileOptions build() {
      return new FileOptions(this);
    }
  }
}
