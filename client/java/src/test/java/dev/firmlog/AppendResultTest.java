package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.util.List;
import org.junit.jupiter.api.Test;

class AppendResultTest {
  @Test
  void resultsAreEqualIfEveryFieldIs() {
    AppendResult result = new AppendResult(1, 2, 3, false, 4);
    AppendResult same = new AppendResult(1, 2, 3, false, 4);
    assertEquals(result, same);
    assertEquals(result.hashCode(), same.hashCode());
    for (AppendResult other :
        List.of(
            new AppendResult(9, 2, 3, false, 4),
            new AppendResult(1, 9, 3, false, 4),
            new AppendResult(1, 2, 9, false, 4),
            new AppendResult(1, 2, 3, true, 4),
            new AppendResult(1, 2, 3, false, 9))) {
      assertNotEquals(result, other);
    }
  }
}
