import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.util.Properties;

/** Runs an embedded Debezium for each file of settings, and prints a line for each record. */
public class Capture {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      Properties settings = new Properties();
      settings.load(new FileReader(file));
      new Thread(
              DebeziumEngine.create(Json.class)
                  .using(settings)
                  .using((success, message, error) -> System.err.println(message + " " + error))
                  .notifying(r -> System.out.println(r.destination() + "\t" + r.key() + "\t" + r.value()))
                  .build())
          .start();
    }
  }
}
