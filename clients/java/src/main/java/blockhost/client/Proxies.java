package blockhost.client;

import io.grpc.HttpConnectProxiedSocketAddress;
import io.grpc.ProxyDetector;
import java.math.BigInteger;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.net.UnknownHostException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Chooses the HTTP proxy for an address. The JVM's own proxy settings are never used. */
final class Proxies {
  static final String NONE = "none";
  static final String ENVIRONMENT = "environment";

  // java.net.URI would refuse a name with an underscore, and quote the password in its errors.
  private static final Pattern URL =
      Pattern.compile(
          "http://(?:(?<user>[^:/]*)(?::(?<password>[^/]*))?@)?"
              + "(?<host>\\[[^]]+]|[^\\s:/@]+)(?::(?<port>\\d{1,5}))?/?",
          Pattern.CASE_INSENSITIVE);
  private static final Pattern IPV4 =
      Pattern.compile("((25[0-5]|2[0-4]\\d|1?\\d?\\d)\\.){3}(25[0-5]|2[0-4]\\d|1?\\d?\\d)");
  private static final Pattern RANGE = Pattern.compile("(.+)/(\\d{1,3})");
  private static final ProxyDetector DIRECT = target -> null;

  private Proxies() {}

  /**
   * Takes the value of {@link Client.Builder#proxy}. No error quotes it: it may hold a password.
   */
  static ProxyDetector detector(String setting, Address address, Map<String, String> environment) {
    if (setting.equals(NONE)) {
      return DIRECT;
    }
    if (!setting.equals(ENVIRONMENT)) {
      String advice = "the proxy must be \"none\", \"environment\" or a URL";
      ProxyDetector given = through(setting, advice);
      return address.isUnix() ? DIRECT : given;
    }
    String url = variable(environment, "HTTPS_PROXY");
    if (url.isEmpty() || address.isUnix() || isExempt(address, variable(environment, "NO_PROXY"))) {
      return DIRECT;
    }
    return through(url.contains("://") ? url : "http://" + url, "HTTPS_PROXY must be a URL");
  }

  private static String variable(Map<String, String> environment, String name) {
    String value = environment.getOrDefault(name, "").strip();
    String lowerCase = name.toLowerCase(Locale.ROOT);
    return value.isEmpty() ? environment.getOrDefault(lowerCase, "").strip() : value;
  }

  private static ProxyDetector through(String url, String advice) {
    Matcher parts = URL.matcher(url);
    boolean fits = parts.matches();
    int port = fits && parts.group("port") != null ? Integer.parseInt(parts.group("port")) : 80;
    if (!fits || port > 65535) {
      throw new IllegalArgumentException(advice + " such as http://proxy:3128");
    }
    String host = parts.group("host");
    String user = decode(parts.group("user"));
    String password =
        user != null && parts.group("password") == null ? "" : decode(parts.group("password"));
    // gRPC asks on a thread that may wait for DNS, and again after a connection has failed.
    return target ->
        HttpConnectProxiedSocketAddress.newBuilder()
            .setTargetAddress((InetSocketAddress) target)
            .setProxyAddress(new InetSocketAddress(InetAddress.getByName(host), port))
            .setUsername(user)
            .setPassword(password)
            .build();
  }

  private static String decode(String text) {
    if (text == null) {
      return null;
    }
    // URLDecoder is for forms, where a plus is a space. A stray percent sign stands for itself.
    String escaped = text.replaceAll("%(?!\\p{XDigit}{2})", "%25").replace("+", "%2B");
    return URLDecoder.decode(escaped, StandardCharsets.UTF_8);
  }

  private static boolean isExempt(Address address, String noProxy) {
    String host = address.host().toLowerCase(Locale.ROOT);
    InetAddress ip = literal(host);
    if (host.equals("localhost") || (ip != null && ip.isLoopbackAddress())) {
      return true;
    }
    return Arrays.stream(noProxy.toLowerCase(Locale.ROOT).split("[,\\s]+"))
        .map(entry -> entry.replaceFirst("^([^:]+|\\[.+]):" + address.port() + "$", "$1"))
        .anyMatch(
            entry -> entry.equals("*") || (ip == null ? covers(entry, host) : covers(entry, ip)));
  }

  /** Whether an entry of NO_PROXY is this name or one of its parent domains. */
  private static boolean covers(String entry, String name) {
    String domain = entry.replaceFirst("^\\*?\\.", "");
    return !domain.isEmpty() && (name.equals(domain) || name.endsWith("." + domain));
  }

  /** Whether an entry of NO_PROXY is this IP address, or a range such as 10.0.0.0/8 that has it. */
  private static boolean covers(String entry, InetAddress ip) {
    Matcher range = RANGE.matcher(entry);
    boolean isRange = range.matches();
    InetAddress base = literal((isRange ? range.group(1) : entry).replaceAll("[\\[\\]]", ""));
    if (base == null || base.getAddress().length != ip.getAddress().length) {
      return false;
    }
    int freeBits = isRange ? 8 * ip.getAddress().length - Integer.parseInt(range.group(2)) : 0;
    var difference = new BigInteger(1, base.getAddress()).xor(new BigInteger(1, ip.getAddress()));
    return difference.bitLength() <= freeBits;
  }

  /** Parses an IP address without asking DNS. Returns null for any other text. */
  private static InetAddress literal(String text) {
    try {
      if (text.contains(":")) {
        return InetAddress.getByName("[" + text + "]");
      }
      return IPV4.matcher(text).matches() ? InetAddress.getByName(text) : null;
    } catch (UnknownHostException e) {
      return null;
    }
  }
}
