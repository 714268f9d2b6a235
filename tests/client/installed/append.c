#include <firmlog.h>
#include <inttypes.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const char* socket = argc > 1 ? argv[1] : NULL;
  firmlog_ring* ring;
  firmlog_result result;
  int code = firmlog_attach(socket, FIRMLOG_DEFAULT_SPIN, -1, &ring, &result);
  if (code == FIRMLOG_OK) {
    code = firmlog_append(ring, "orders", "from C", 6, -1, &result);
  }
  firmlog_detach(ring);
  if (code != FIRMLOG_OK) {
    fprintf(stderr, "%s\n", result.message);
    return 1;
  }
  printf("%" PRIu64 "\n", result.last_lsn);
  return 0;
}
