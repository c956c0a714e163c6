package blockhost.client;

import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Where a host listens.
 *
 * @param target the address as gRPC wants it
 * @param host a name or an IP address without brackets, or null for a unix socket
 * @param port the port's digits, or null for a unix socket
 */
record Address(String target, String host, String port) {
  private static final Pattern TCP = Pattern.compile("(?:dns:///)?(\\[[^]]+]|[^\\s:/]+):(\\d+)");
  private static final String UNIX = "unix:";

  static Address parse(String text) {
    if (text.startsWith(UNIX) && text.length() > UNIX.length()) {
      Path socket = Path.of(text.substring(UNIX.length())).toAbsolutePath();
      return new Address("unix://" + socket.toUri().getRawPath(), null, null);
    }
    Matcher parts = TCP.matcher(text);
    if (!parts.matches()) {
      throw new IllegalArgumentException(
          "the address must be HOST:PORT, dns:///HOST:PORT or unix:PATH, not \"" + text + "\"");
    }
    String host = parts.group(1);
    String escaped = host.replace("[", "%5B").replace("]", "%5D");
    String port = parts.group(2);
    return new Address("dns:///" + escaped + ":" + port, host.replaceAll("[\\[\\]]", ""), port);
  }

  boolean isUnix() {
    return host == null;
  }
}
