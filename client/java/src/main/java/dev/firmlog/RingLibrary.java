package dev.firmlog;

import com.sun.jna.FunctionMapper;
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import java.nio.ByteBuffer;
import java.util.Map;

/**
 * The functions of firmlog.h, without their prefix. Pointers are passed as longs, which JNA's
 * direct mapping need not convert.
 */
final class RingLibrary {
  static final int OK = 0;
  static final int FULL = -2;
  static final int INVALID = -3;
  static final int CLOSED = -5;

  private static boolean loaded;

  private RingLibrary() {}

  /** Comes before any other call. */
  static synchronized void load() {
    if (loaded) {
      return;
    }
    String configured = System.getenv("FIRMLOG_LIBRARY");
    String name = configured == null || configured.isEmpty() ? "libfirmlog.so.0" : configured;
    FunctionMapper prefix = (library, method) -> "firmlog_" + method.getName();
    try {
      if (Native.POINTER_SIZE != Long.BYTES) {
        throw Errors.invalid("a ring: address needs a 64-bit JVM; use unix: in its place");
      }
      Native.register(
          RingLibrary.class,
          NativeLibrary.getInstance(name, Map.of(Library.OPTION_FUNCTION_MAPPER, prefix)));
    } catch (LinkageError e) {
      throw Errors.invalid(
          "a ring: address needs the C library, and \""
              + name
              + "\" cannot be loaded: install it with `cmake --install build` in firmlog's source,"
              + " or set FIRMLOG_LIBRARY to its path, or use unix: in place of ring:",
          e);
    }
    loaded = true;
  }

  /** Valid while the direct buffer is reachable. */
  static long addressOf(ByteBuffer buffer) {
    return Pointer.nativeValue(Native.getDirectBufferPointer(buffer));
  }

  static long[] readLongs(long address, int count) {
    return new Pointer(address).getLongArray(0, count);
  }

  static native int attach(byte[] path, long spin, long timeout, long[] ring, ByteBuffer error);

  static native void detach(long ring);

  static native int submit(long ring, long batch);

  static native int reap(long ring, long results, int capacity, long timeout);
}
