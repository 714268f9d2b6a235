package dev.firmlog;

import dev.firmlog.v1.Reason;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFileAttributes;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One item of an address. {@code target} is HOST:PORT, a path, or empty for the default socket. */
record Endpoint(Kind kind, String target) {
  enum Kind {
    TCP,
    UNIX,
    RING
  }

  private static final Pattern HOST_AND_PORT =
      Pattern.compile("(?:[\\w.-]+|\\[[\\w.:-]+]):(\\d{1,5})");
  private static final int MAX_PATH_BYTES = 107;
  private static final Path ROOT_SOCKET = Path.of("/run/firmlog/firmlog.sock");

  static List<Endpoint> parseList(String address) {
    if (address.isEmpty()) {
      String configured = System.getenv("FIRMLOG_SERVER");
      address = configured == null || configured.isEmpty() ? "127.0.0.1:7420" : configured;
    }
    return Arrays.stream(address.split(",", -1)).map(text -> parse(text.strip())).toList();
  }

  static boolean isHostAndPort(String text) {
    Matcher matcher = HOST_AND_PORT.matcher(text);
    int port = matcher.matches() ? Integer.parseInt(matcher.group(1)) : 0;
    return port >= 1 && port <= 0xffff;
  }

  private static Endpoint parse(String text) {
    if (text.startsWith("ring:") || text.startsWith("unix:")) {
      String path = text.substring("ring:".length());
      if (path.getBytes(StandardCharsets.UTF_8).length > MAX_PATH_BYTES || path.contains("\0")) {
        throw Errors.invalid(
            "bad socket path \"%s\": use at most %d bytes, and no NUL"
                .formatted(path, MAX_PATH_BYTES));
      }
      return new Endpoint(text.startsWith("ring:") ? Kind.RING : Kind.UNIX, path);
    }
    if (!isHostAndPort(text)) {
      throw Errors.invalid("bad address \"" + text + "\": use HOST:PORT, unix:PATH or ring:PATH");
    }
    return new Endpoint(Kind.TCP, text);
  }

  /** The sockets to try, in order. */
  List<Path> sockets() {
    try {
      if (!target.isEmpty()) {
        return List.of(Path.of(target));
      }
      Object uid = Files.getAttribute(Path.of("/proc/self"), "unix:uid");
      String runtime = System.getenv("XDG_RUNTIME_DIR");
      Path directory =
          runtime != null && runtime.startsWith("/")
              ? Path.of(runtime, "firmlog")
              : Path.of("/tmp/firmlog-" + uid);
      // Anybody can make a directory in /tmp.
      if (!uid.equals(0)
          && Files.isDirectory(directory, LinkOption.NOFOLLOW_LINKS)
          && uid.equals(Files.getAttribute(directory, "unix:uid", LinkOption.NOFOLLOW_LINKS))) {
        return List.of(directory.resolve("firmlog.sock"), ROOT_SOCKET);
      }
      return List.of(ROOT_SOCKET);
    } catch (IOException | UnsupportedOperationException e) {
      return List.of(ROOT_SOCKET);
    } catch (InvalidPathException e) {
      throw Errors.invalid("bad socket path: " + e.getMessage(), e);
    }
  }

  /** Throws if this user may not connect, which Java's sockets report only as localized text. */
  static void checkAccess(Path socket) {
    String problem;
    try {
      PosixFileAttributes attributes = Files.readAttributes(socket, PosixFileAttributes.class);
      if (Files.isWritable(socket) || Files.getFileStore(socket).isReadOnly()) {
        return;
      }
      problem = "it belongs to group \"" + attributes.group().getName() + "\"; join that group";
    } catch (AccessDeniedException e) {
      problem = "one of its directories is closed to this user";
    } catch (IOException | UnsupportedOperationException e) {
      return; // Connecting will say what is wrong.
    }
    throw Errors.refusal(
        Reason.REASON_PERMISSION_DENIED,
        "no permission to use the socket \"" + socket + "\": " + problem);
  }
}
