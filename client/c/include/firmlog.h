/* The C API: appends to a firmlog daemon on this host, over its shared-memory
 * ring. Link with -lfirmlog. Nothing here reconnects or retries.
 *
 *   firmlog_ring* ring;
 *   firmlog_result result;
 *   if (firmlog_attach(NULL, FIRMLOG_DEFAULT_SPIN, -1, &ring, &result) == 0 &&
 *       firmlog_append(ring, "orders", "hello", 5, -1, &result) == 0)
 *     printf("%" PRIu64 "\n", result.last_lsn);
 *
 * Times are nanoseconds, and a negative timeout means no limit. Structures have
 * no padding on 64-bit platforms, and stay as they are within one soname. */

#ifndef FIRMLOG_H_
#define FIRMLOG_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the functions return. */
enum {
  FIRMLOG_OK = 0,
  FIRMLOG_FAILED = -1,      /* The firmlog_result says why. */
  FIRMLOG_FULL = -2,        /* No room until an answer has been reaped. */
  FIRMLOG_INVALID = -3,     /* An argument that no valid call has. */
  FIRMLOG_INTERRUPTED = -4, /* See firmlog_interrupt(). */
  FIRMLOG_CLOSED = -5       /* The daemon has gone; unanswered is unknown. */
};

/* firmlog_batch.flags. Any other bit is refused. */
enum {
  FIRMLOG_BATCH_RESUME = 1,          /* Ends the refusals after a failure. */
  FIRMLOG_BATCH_EXPECTS_KEY_LSN = 2, /* expected_key_lsn is present. */
  FIRMLOG_BATCH_NUMBERED = 4,        /* It is in a firmlog_numbered_batch. */
  FIRMLOG_BATCH_RESENT = 8,          /* An earlier attempt may be stored. */
  FIRMLOG_BATCH_COMMIT = 16 /* `records` is a serialized firmlog.v1.Commit. */
};

/* firmlog_result.flags */
enum { FIRMLOG_RESULT_FAILED = 1, FIRMLOG_RESULT_DUPLICATE = 2 };

/* firmlog_result.outcome */
enum { FIRMLOG_OUTCOME_NOT_WRITTEN = 1, FIRMLOG_OUTCOME_UNKNOWN = 2 };

enum { FIRMLOG_DEFAULT_SPIN = 500000 };

/* One attachment to the daemon, which is one append session. */
typedef struct firmlog_ring firmlog_ring;

/* A firmlog.v1.AppendRequest; 96 bytes. Names need no terminating NUL. */
typedef struct firmlog_batch {
  const char* log;
  size_t log_size;
  const char* producer;
  size_t producer_size;
  /* In packed form (docs/format.md). A record with no key and no headers is its
   * size, as 4 bytes in little-endian order, and then its body. */
  const void* records;
  size_t records_size;
  uint64_t log_id;
  uint64_t sequence;
  uint64_t fence_token;
  uint64_t expected_next_lsn;
  uint64_t expected_key_lsn;
  uint64_t flags;
} firmlog_batch;

/* One that is safe to send again; 136 bytes. Submit its first member. */
typedef struct firmlog_numbered_batch {
  firmlog_batch batch;
  uint8_t client_id[16];
  uint64_t batch_number;
  uint64_t answered_below;
  uint64_t after_batch;
} firmlog_numbered_batch;

/* The answer to one append of a commit; 32 bytes. */
typedef struct firmlog_part {
  uint64_t first_lsn;
  uint64_t last_lsn;
  int64_t time_unix_nanos;
  uint64_t log_id;
} firmlog_part;

/* A firmlog.v1.AppendResponse or, if it failed, a firmlog.v1.Error; 640 bytes.
 */
typedef struct firmlog_result {
  uint32_t flags;
  uint32_t reason; /* A firmlog.v1.Reason. */
  uint32_t outcome;
  uint32_t message_size;
  uint64_t first_lsn;
  uint64_t last_lsn;
  int64_t time_unix_nanos;
  uint64_t log_id;
  uint64_t actual;
  uint64_t actual_end;
  char message[384]; /* Ends with a NUL. */
  char leader[128];  /* The same. Set only if it failed. */
  /* Of a stored commit. They last until the ring's next firmlog_reap(). */
  const firmlog_part* parts;
  uint64_t part_count;
  uint64_t reserved[6]; /* Set to 0. Later versions may put fields here. */
} firmlog_result;

/* The library's version, such as "1.2.3". */
const char* firmlog_version(void);

/* "log_not_found" and so on. The string is static. */
const char* firmlog_reason_name(uint32_t reason);

/* Attaches to the daemon whose socket is at `path`; NULL or "" means the
 * default socket. A wait polls for `spin` before it sleeps: with 0 it sleeps at
 * once, and with a negative spin it never sleeps, and keeps a core busy until
 * the wait ends. Returns FIRMLOG_OK, or FIRMLOG_FAILED with `*ring` NULL and
 * the cause in `*error`. */
int firmlog_attach(const char* path, int64_t spin, int64_t timeout,
                   firmlog_ring** ring, firmlog_result* error);

/* Frees the ring, which no other thread may be using. Unanswered batches may
 * still be stored. NULL is allowed. */
void firmlog_detach(firmlog_ring* ring);

/* Appends one record, and returns FIRMLOG_OK once it is durable or else
 * FIRMLOG_FAILED. For one thread at a time, on a ring that is not also used
 * with firmlog_submit(). */
int firmlog_append(firmlog_ring* ring, const char* log, const void* body,
                   size_t body_size, int64_t timeout, firmlog_result* result);

/* Pipelined appends. One thread at a time may submit, while one at a time
 * reaps. Each submitted batch gets one answer, in order. After a batch fails,
 * later ones are refused as aborted until one has FIRMLOG_BATCH_RESUME. A
 * numbered one fails alone: see docs/writing-a-client.md. */

/* Copies the batch into the ring, and never waits. Returns FIRMLOG_OK,
 * FIRMLOG_FULL, or FIRMLOG_INVALID if a name or the records are longer than any
 * valid ones or a flag is unknown to this library. Only with FIRMLOG_OK will
 * there be an answer. An empty ring takes any valid batch. */
int firmlog_submit(firmlog_ring* ring, const firmlog_batch* batch);

/* Waits for an answer, even to a batch that is yet to be submitted, and takes
 * up to `capacity` of them. Returns how many, 0 on timeout,
 * FIRMLOG_INTERRUPTED, FIRMLOG_CLOSED once every answer has been taken, or
 * FIRMLOG_INVALID if `capacity` is below 1. */
int firmlog_reap(firmlog_ring* ring, firmlog_result* results, int capacity,
                 int64_t timeout);

/* Ends the wait that is under way or, failing that, the next one that finds no
 * answer. For any thread, and for signal handlers. */
void firmlog_interrupt(firmlog_ring* ring);

#ifdef __cplusplus
}
#endif

#endif /* FIRMLOG_H_ */
