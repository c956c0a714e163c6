package blockhost.client;

/**
 * Why a run failed. The proto describes each code. An unknown code is read as {@link #INTERNAL}.
 */
public enum ErrorCode {
  INVALID_INPUT,
  SCHEMA_MISMATCH,
  BLOCK_DISABLED,
  APPROVAL_REQUIRED,
  CREDENTIAL_NOT_FOUND,
  CREDENTIAL_REJECTED,
  CREDENTIAL_EXPIRED,
  CREDENTIAL_UNAVAILABLE,
  BLOCK_FAILED,
  BLOCK_EXCEPTION,
  INVALID_OUTPUT,
  TIMEOUT,
  RESOURCE_LIMIT,
  WORKER_LOST,
  SHUTTING_DOWN,
  INTERNAL,
  HOST_LOST,
  CANCELLED;

  static ErrorCode of(blockhost.v1.ErrorCode wire) {
    for (ErrorCode code : values()) {
      if (wire.name().equals("ERROR_CODE_" + code.name())) {
        return code;
      }
    }
    return INTERNAL;
  }
}
