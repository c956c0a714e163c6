package blockhost.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.HttpConnectProxiedSocketAddress;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The choice of a proxy. Nothing here connects, or looks a name up. */
class ProxiesTest {
  @ParameterizedTest
  @CsvSource({
    "pool.test:1, '', true",
    "dns:///pool.test:1, 'other.test, POOL.test', false",
    "a.pool.test:1, .pool.test, false",
    "a.pool.test:1, *.pool.test, false",
    "carpool.test:1, pool.test, true",
    "pool.test:1, pool.test:1, false",
    "pool.test:1, pool.test:2, true",
    "pool.test:1, *, false",
    "192.0.2.7:1, 192.0.2.0/29, false",
    "192.0.2.8:1, 192.0.2.0/29, true",
    "192.0.2.7:1, 2.7, true",
    "[2001:db8::1]:1, 2001:db8::1, false",
    "[2001:db8::1]:1, 2001:db8::/32, false",
    "[2001:db8::1]:1, 'pool.test:2,192.0.2.0/0', true",
    "localhost:1, '', false",
    "127.0.0.2:1, '', false",
    "127.pool.test:1, '', true",
    "[::1]:1, '', false",
    "unix:a.sock, '', false"
  })
  void theEnvironmentsProxyLeavesOutLoopbackAndNoProxy(
      String address, String noProxy, boolean proxied) throws IOException {
    var environment = Map.of("HTTPS_PROXY", "127.0.0.1:3128", "no_proxy", noProxy);
    assertEquals(proxied, choose("environment", address, environment) != null);
  }

  @Test
  void aUrlGivesThePortTheUserAndThePassword() throws IOException {
    var proxy = choose("http://a%40b:c+d%3Ae@127.0.0.1:3128/", "localhost:1", Map.of());
    assertEquals(new InetSocketAddress("127.0.0.1", 3128), proxy.getProxyAddress());
    assertEquals("a@b", proxy.getUsername());
    assertEquals("c+d:e", proxy.getPassword());
    assertNull(choose("http://127.0.0.1:3128", "unix:a.sock", Map.of()));
  }

  @ParameterizedTest
  @ValueSource(strings = {"socks5://a:hunter2@p:1", "http://a:hunter2@p:99999", "hunter2", ""})
  void aWrongProxyIsRefusedAndNeverQuoted(String proxy) {
    var builder = Client.builder("127.0.0.1:1").proxy(proxy);
    String message = assertThrows(IllegalArgumentException.class, builder::build).getMessage();
    assertTrue(message.contains("such as http://proxy:3128"));
    assertFalse(message.contains("hunter2"));
  }

  private static HttpConnectProxiedSocketAddress choose(
      String setting, String address, Map<String, String> environment) throws IOException {
    var detector = Proxies.detector(setting, Address.parse(address), environment);
    var target = InetSocketAddress.createUnresolved("pool.test", 1);
    return (HttpConnectProxiedSocketAddress) detector.proxyFor(target);
  }
}
