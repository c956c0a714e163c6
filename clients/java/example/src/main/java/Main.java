import blockhost.client.BatchResult;
import blockhost.client.BatchStream;
import blockhost.client.Client;
import blockhost.client.Host;
import blockhost.client.Output;
import blockhost.client.Result;
import blockhost.client.RunException;
import blockhost.client.RunStream;
import java.util.List;
import java.util.Map;

public class Main {
  record Text(String text) {}

  public static void main(String[] args) {
    try (Host host = Host.start("--log-level", "warning");
        Client client = Client.connect(host.address())) {
      var input = Map.of("items", List.of("one", 9007199254740993L));
      try (RunStream run = client.stream("StepThroughListBlock", input)) {
        for (Output output : run) {
          System.out.println(output.name() + " " + output.value());
        }
      }

      Result result = client.run("TextStatisticsBlock", new Text("to be or not"));
      System.out.println("words " + result.pin("words", Integer.class).get(0));

      var inputs = List.of(new Text("a b c"), Map.of("txt", "a typo"));
      try (BatchStream batch = client.batch("TextStatisticsBlock", inputs)) {
        for (BatchResult item : batch) {
          Object outcome =
              item.error().isPresent()
                  ? item.error().get().code()
                  : item.result().pin("words", Integer.class).get(0);
          System.out.println("input " + item.index() + ": " + outcome);
        }
      }

      try {
        client.run("StepThroughListBlock", Map.of("items", "no list"));
      } catch (RunException e) {
        System.out.println(e.code() + " at " + e.violations().get(0).getPath());
      }
    }
  }
}
