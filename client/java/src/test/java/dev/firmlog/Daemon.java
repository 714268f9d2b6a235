package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;

/** A real firmlogd, the program that $FIRMLOGD names, on a port and a socket of its own. */
final class Daemon {
  private final Path directory;
  private final List<String> flags;
  private String listen = "127.0.0.1:0";
  private Process process;

  Daemon(Path directory, String... flags) {
    this.flags = List.of(flags);
    this.directory = directory;
  }

  /** {@code transport} is "tcp", "unix" or "ring". */
  String address(String transport) {
    return transport.equals("tcp") ? listen : transport + ":" + directory.resolve("socket");
  }

  /** Starts it again on the same store and addresses, if it ran before. */
  void start() throws IOException {
    String program = Objects.requireNonNull(System.getenv("FIRMLOGD"), "set FIRMLOGD");
    ProcessBuilder command =
        new ProcessBuilder(
            program,
            "--data=" + directory.resolve("data"),
            "--socket=" + directory.resolve("socket"),
            "--listen=" + listen,
            "--journal-size=16MiB",
            "--medium=emulated");
    command.command().addAll(flags);
    process = command.start();
    BufferedReader messages = process.errorReader();
    StringBuilder seen = new StringBuilder();
    for (String line; (line = messages.readLine()) != null; seen.append(line).append('\n')) {
      if (line.contains("listening on 127.0.0.1:")) {
        listen = line.substring(line.indexOf("127.0.0.1:"));
      } else if (line.endsWith(" ready")) {
        return;
      }
    }
    throw new IOException("firmlogd did not start:\n" + seen);
  }

  void kill() {
    process.destroyForcibly().onExit().join();
  }

  /** Returns once every thread of it has stopped. */
  void pause() throws IOException, InterruptedException {
    shell("kill -STOP $0; while grep -q '^State:.[^T]' /proc/$0/task/*/status; do :; done");
  }

  void resume() throws IOException, InterruptedException {
    shell("kill -CONT $0");
  }

  private void shell(String script) throws IOException, InterruptedException {
    assertEquals(0, new ProcessBuilder("sh", "-c", script, "" + process.pid()).start().waitFor());
  }
}
