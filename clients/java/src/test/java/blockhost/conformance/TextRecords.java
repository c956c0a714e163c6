package blockhost.conformance;

import java.util.Hashtable;
import javax.naming.NameNotFoundException;
import javax.naming.NamingException;
import javax.naming.directory.Attributes;
import javax.naming.directory.DirContext;
import javax.naming.directory.InitialDirContext;
import javax.naming.spi.NamingManager;

/**
 * Makes gRPC look for a service config in the runner's DNS server. By default gRPC for Java looks
 * for none, so a client that forgot to ignore it would pass the table.
 */
final class TextRecords extends InitialDirContext {
  private volatile String server;

  private TextRecords() throws NamingException {
    super(true);
  }

  /** Takes over the JVM's JNDI, through which gRPC reads text records. Call it before gRPC. */
  static TextRecords install() throws NamingException {
    System.setProperty("io.grpc.internal.DnsNameResolverProvider.enable_service_config", "true");
    var records = new TextRecords();
    NamingManager.setInitialContextFactoryBuilder(settings -> environment -> records);
    return records;
  }

  /** Sends later queries to this IP address and port. With null, no name has a record. */
  void askOnly(String server) {
    this.server = server;
  }

  @Override
  public Attributes getAttributes(String url, String[] kinds) throws NamingException {
    String asked = server;
    if (asked == null) {
      throw new NameNotFoundException(url);
    }
    var dns = (DirContext) NamingManager.getURLContext("dns", new Hashtable<>());
    return dns.getAttributes(url.replace("dns:///", "dns://" + asked + "/"), kinds);
  }
}
