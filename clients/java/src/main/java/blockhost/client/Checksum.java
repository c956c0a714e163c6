package blockhost.client;

import blockhost.v1.FileInfo;
import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** The size and the hash of the bytes that the client has sent or received. */
final class Checksum {
  private final MessageDigest hash;
  private long size;

  Checksum() {
    try {
      hash = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("every JVM has SHA-256", e);
    }
  }

  void add(ByteString data) {
    size += data.size();
    hash.update(data.asReadOnlyByteBuffer());
  }

  long size() {
    return size;
  }

  /** Throws unless the host describes the same bytes. It can be called once. */
  void verify(FileInfo file) {
    if (size != file.getSize()) {
      throw dataLoss(size + " bytes were transferred, but the stored file has " + file.getSize());
    }
    if (!HexFormat.of().formatHex(hash.digest()).equals(file.getSha256())) {
      throw dataLoss("the bytes that were transferred do not match the stored file's SHA-256");
    }
  }

  static CallException dataLoss(String message) {
    return new CallException(Status.DATA_LOSS.withDescription(message), false);
  }
}
