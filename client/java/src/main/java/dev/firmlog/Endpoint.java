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
import java.util.ArrayList;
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

  private record Fault(String pattern, String cause) {}

  private static final String HOST = "(?:[\\w.-]+|\\[[\\w.:-]+])";
  private static final Pattern HOST_AND_PORT = Pattern.compile(HOST + ":(\\d{1,5})");

  /** Why a text is not HOST:PORT: the first that matches. */
  private static final List<Fault> FAULTS =
      List.of(
          new Fault("^$", "an entry is empty"),
          new Fault("\\P{ASCII}", "it has a character that is not ASCII"),
          new Fault("://", "a URL is not an address"),
          new Fault("/", "a path needs unix: or ring:"),
          new Fault("[\\s;]", "only commas separate addresses"),
          new Fault("^(:[^:]*|\\d+)$", "it has no host, such as 127.0.0.1"),
          new Fault("^" + HOST + "$", "it has no port, such as 7420"),
          new Fault("^(?!\\[).*:.*:", "an IPv6 host goes in brackets, like [::1]:7420"),
          new Fault("^" + HOST + ":[^:]*$", "its port is not a number from 1 to 65535"));

  private static final int MAX_PATH_BYTES = 107;
  private static final Path ROOT_SOCKET = Path.of("/run/firmlog/firmlog.sock");

  static List<Endpoint> parseList(String address) {
    String source = "";
    if (address.isEmpty()) {
      String configured = System.getenv("FIRMLOG_SERVER");
      address = configured == null || configured.isEmpty() ? "127.0.0.1:7420" : configured;
      source = " in $FIRMLOG_SERVER";
    }
    List<Endpoint> endpoints = new ArrayList<>();
    for (String item : address.split(",", -1)) {
      String text = item.strip();
      Endpoint endpoint = parse(text);
      String fault = endpoint.fault();
      if (fault != null) {
        throw Errors.invalid(
            "bad address \"%s\"%s: %s; use HOST:PORT, unix:PATH or ring:PATH"
                .formatted(text.isEmpty() ? address : text, source, fault));
      }
      endpoints.add(endpoint);
    }
    return endpoints;
  }

  static boolean isHostAndPort(String text) {
    Matcher matcher = HOST_AND_PORT.matcher(text);
    int port = matcher.matches() ? Integer.parseInt(matcher.group(1)) : 0;
    return port >= 1 && port <= 0xffff;
  }

  private static Endpoint parse(String text) {
    if (text.startsWith("ring:") || text.startsWith("unix:")) {
      Kind kind = text.startsWith("ring:") ? Kind.RING : Kind.UNIX;
      return new Endpoint(kind, text.substring("ring:".length()));
    }
    return new Endpoint(Kind.TCP, text);
  }

  /** Null if it can name a daemon. */
  private String fault() {
    if (kind == Kind.TCP) {
      return isHostAndPort(target)
          ? null
          : FAULTS.stream()
              .filter(fault -> Pattern.compile(fault.pattern()).matcher(target).find())
              .map(Fault::cause)
              .findFirst()
              .orElse("its host has a character that no name has");
    }
    if (target.getBytes(StandardCharsets.UTF_8).length > MAX_PATH_BYTES || target.contains("\0")) {
      return "a socket's path has at most " + MAX_PATH_BYTES + " bytes, and no NUL";
    }
    if (target.equals("//")) {
      return "a URL is not an address";
    }
    if (target.startsWith("~") || target.startsWith("$")) {
      return "the shell has not expanded its " + target.charAt(0);
    }
    return target.startsWith(" ") ? "a space follows the colon" : null;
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
