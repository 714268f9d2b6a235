/* The size and the state of a group. */

#ifndef N
#define N 3 /* Members, at most 4. */
#endif
#ifndef M
#define M 2 /* min_in_sync. */
#endif
#ifndef ENTRIES
#define ENTRIES 1 /* The length of a journal. */
#endif

/* A set of incarnations has a bit for each member, and bit N for member 0
   after a wipe. */
#define ALL ((1 << N) - 1)
#define ID(i) (((i) == 0 && wiped) -> (1 << N) : (1 << (i)))
#define NAMES(set) (((set) | ((set) >> N)) & ALL)
#define OF_NAME(i) (((i) == 0) -> (1 | (1 << N)) : (1 << (i)))
#define COUNT(set) \
  (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1) + ((set) >> 4 & 1))

/* An entry is 8 * its epoch + a number that tells it from others of that epoch
   and sequence, which exist if an epoch is led twice. */
#define EPOCH_OF(entry) ((entry) >> 3)

typedef Record {
  byte revision, epoch, leader, in_sync, in_sync_after
}

typedef Disk {
  byte journal[ENTRIES];
  byte end, promise, revision, in_sync_after;
  byte synced_epoch, synced_end; /* synced.sequence - 1 */
  byte synced_last;              /* The epoch of the entry there. */
  bool suspect
}

#define IDLE 0
#define CANDIDATE 1
#define LEADER 2
#define FOLLOWER 3

typedef Memory {
  bool adopted, vouched;
  byte role;
  byte backs;       /* 1 + the member for which this run entered its epoch. */
  byte catch_up_to; /* A follower's. */
  /* A candidate's. */
  byte reported, unsuspected, vouchers, best, best_rank;
  /* A leader's. */
  byte committed, awaited, heard;
  byte acked[N]
}

Record etcd;
Record known[N];
Disk disk[N];
Memory memory[N];
byte next_revision, changes, restarts;
bool wiped, struck;
bool lower; /* etcd has gone back, and gives out its revisions again. */

/* What the fault goes back to. */
Disk old_disk;
Record old_record;

/* What only the properties see. */
byte committed[ENTRIES], committed_in[ENTRIES];
byte last_leader, successor; /* For WITNESS. */

/* Scratch, within one step. They become C globals, and pan has a `t` of its own. */
hidden byte k, p, u, v;
hidden Record proposal, blank_record;
hidden Disk blank_disk;

#define copy_record(to, from)  \
  to.revision = from.revision; \
  to.epoch = from.epoch;       \
  to.leader = from.leader;     \
  to.in_sync = from.in_sync;   \
  to.in_sync_after = from.in_sync_after

#define SAME_RECORD(a, b)                                                    \
  (a.revision == b.revision && a.epoch == b.epoch && a.leader == b.leader && \
   a.in_sync == b.in_sync && a.in_sync_after == b.in_sync_after)

#define LAST_EPOCH(i) ((disk[i].end == 0) -> 0 : EPOCH_OF(disk[i].journal[disk[i].end - 1]))
