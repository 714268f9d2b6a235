package dev.firmlog.kafka;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.common.utils.internals.Exit;

/** Runs Kafka's commands within this JVM, since each would take seconds to start its own. */
final class Tools {
  private Tools() {}

  /** Gives the command's exit status, and all that it printed. */
  static Map<String, ?> run(String name, List<String> arguments)
      throws ReflectiveOperationException {
    var main = Class.forName("org.apache.kafka.tools." + name).getMethod("main", String[].class);
    // The first logger complains that it has no back end, which is none of the command's output.
    Class.forName("org.apache.kafka.common.utils.Utils");
    var status = new AtomicInteger();
    Exit.setExitProcedure((code, message) -> status.compareAndSet(0, code));
    var printed = new ByteArrayOutputStream();
    var errors = System.err;
    System.setOut(new PrintStream(printed, true, UTF_8));
    System.setErr(System.out);
    try {
      main.invoke(null, (Object) arguments.toArray(String[]::new));
    } catch (InvocationTargetException failure) {
      failure.getCause().printStackTrace();
      status.set(1);
    } finally {
      System.setErr(errors);
    }
    return Map.of("status", status.get(), "printed", printed.toString(UTF_8));
  }
}
