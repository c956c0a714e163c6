package blockhost.client;

import static java.nio.file.StandardOpenOption.CREATE_NEW;

import blockhost.v1.FileInfo;
import blockhost.v1.GetFileResponse;
import com.google.protobuf.ByteString;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.util.Objects;
import java.util.UUID;

/**
 * The bytes of a stored file, to be read by one thread, inside try-with-resources. Reading slowly
 * pauses the host, and interrupting the reader cancels the call.
 *
 * <p>The last bytes are returned only after the file's size and hash have been verified. If the
 * transfer is cut off or damaged, a read throws a {@link CallException}.
 */
public final class Download extends InputStream {
  private final Call<GetFileResponse> call;
  private final Checksum sum = new Checksum();
  private final FileInfo info;
  private ByteBuffer unread = ByteBuffer.allocate(0);
  private boolean verified;
  private CallException failure;

  /** Waits for the first response. The caller cancels the call if this throws. */
  Download(Call<GetFileResponse> call) {
    this.call = call;
    GetFileResponse first = call.next();
    if (first == null || !first.hasFile()) {
      throw Checksum.dataLoss("the host did not describe the file");
    }
    info = first.getFile();
    accept(first);
  }

  /** Describes the file. Its name is a label that may hold "/" or "..", and is not a path. */
  public FileInfo info() {
    return info;
  }

  @Override
  public int read() {
    return fill() ? Byte.toUnsignedInt(unread.get()) : -1;
  }

  @Override
  public int read(byte[] into, int offset, int length) {
    Objects.checkFromIndexSize(offset, length, into.length);
    if (length > 0 && !fill()) {
      return -1;
    }
    int count = Math.min(length, unread.remaining());
    unread.get(into, offset, count);
    return count;
  }

  @Override
  public int available() {
    return unread.remaining();
  }

  /** Cancels what is left of the transfer. Any thread may call it, any number of times. */
  @Override
  public void close() {
    call.cancel();
  }

  /** Writes the bytes to a path. What the path holds is replaced only if all of them arrive. */
  void save(Path path) throws IOException {
    boolean exists = Files.exists(path);
    if (exists && !Files.isRegularFile(path)) { // A device or a pipe must not be replaced.
      try (OutputStream device = Files.newOutputStream(path)) {
        transferTo(device);
      }
      return;
    }
    Path target = exists ? path.toRealPath() : path;
    Path partial = target.resolveSibling(".blockhost-" + UUID.randomUUID() + ".part");
    try {
      try (OutputStream file = Files.newOutputStream(partial, CREATE_NEW)) {
        if (exists && Files.getFileAttributeView(target, PosixFileAttributeView.class) != null) {
          Files.setPosixFilePermissions(partial, Files.getPosixFilePermissions(target));
        }
        transferTo(file);
      }
      Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  /** Waits for bytes to read, and returns whether there are any. */
  private boolean fill() {
    try {
      while (!unread.hasRemaining() && !verified && failure == null) {
        accept(call.next());
      }
    } catch (CallException e) {
      failure = e;
      close();
    }
    if (failure != null) {
      throw failure;
    }
    return unread.hasRemaining();
  }

  /**
   * Makes a response readable, where null is the end of the call. For the last piece it first reads
   * the call to its end, because a caller who stops at the file's size would miss a later error.
   */
  private void accept(GetFileResponse response) {
    ByteString data = response == null ? ByteString.EMPTY : response.getData();
    sum.add(data);
    GetFileResponse last = response;
    while (last != null && sum.size() == info.getSize()) {
      last = call.next();
      sum.add(last == null ? ByteString.EMPTY : last.getData());
    }
    if (last == null || sum.size() > info.getSize()) {
      sum.verify(info);
      verified = true;
    }
    unread = data.asReadOnlyByteBuffer();
  }
}
