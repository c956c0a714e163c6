package blockhost.client;

import blockhost.v1.FileInfo;
import blockhost.v1.PutFileRequest;
import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.channels.Channels;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.Files;
import java.nio.file.Path;

/** Turns a source of bytes into the requests of PutFile. A failed read is unchecked here. */
final class Upload implements GrpcAttempt.Requests<PutFileRequest> {
  private static final int PIECE_BYTES = 512 * 1024;

  private final InputStream source;
  private final PutFileRequest.Builder head;
  private SeekableByteChannel rewindable;
  private Checksum sum = new Checksum();
  private boolean begun;
  private boolean ended;

  Upload(InputStream source, FileOptions options) {
    this.source = source;
    head = PutFileRequest.newBuilder().setName(options.name).setMediaType(options.mediaType);
  }

  /** Sends the file at a path, which the caller has opened as this channel. */
  static Upload of(Path path, SeekableByteChannel file, FileOptions options) throws IOException {
    var upload = new Upload(Channels.newInputStream(file), options);
    if (options.name.isEmpty() && path.getFileName() != null) {
      upload.head.setName(path.getFileName().toString().replaceAll("\\p{Cc}", "_"));
    }
    if (Files.isRegularFile(path)) {
      upload.rewindable = file;
      // The files of /proc say that they are empty, so a size of 0 is not sent.
      if (file.size() > 0) {
        upload.head.setSize(file.size());
      }
    }
    return upload;
  }

  @Override
  public PutFileRequest next() {
    if (ended) {
      return null;
    }
    var request = begun ? PutFileRequest.newBuilder() : head.clone();
    begun = true;
    return request.setData(readPiece()).build();
  }

  @Override
  public boolean rewind() {
    if (rewindable == null) {
      return false;
    }
    try {
      rewindable.position(0);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    sum = new Checksum();
    begun = false;
    ended = false;
    return true;
  }

  /** Throws unless the host has stored the whole source. */
  void verify(FileInfo stored) {
    if (!ended) {
      throw Checksum.dataLoss("the host answered before the whole file was sent");
    }
    sum.verify(stored);
  }

  private ByteString readPiece() {
    // Each piece has an array of its own, because gRPC may encode a request later.
    byte[] piece = new byte[PIECE_BYTES];
    try {
      int length = source.readNBytes(piece, 0, piece.length);
      ended = length < piece.length;
      ByteString data = UnsafeByteOperations.unsafeWrap(piece, 0, length);
      sum.add(data);
      return data;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
