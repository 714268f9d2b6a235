/* A group that starts with all in sync and a leader, and takes any step. */

#include "state.pml"

/* Named, so that a failed assertion says which property broke. */
hidden byte leader_lacks_entry, committed_entry_cut, two_entries_committed;

#include "replication.pml"
#include "election.pml"
#include "faults.pml"

#define MEMBER(i)                                  \
  :: d_step { read(i) }                            \
  :: d_step { restart(i) }                         \
  :: d_step { CAN_STAND(i) -> stand(i) }           \
  :: d_step { CAN_LEAD(i) -> lead(i); skip }       \
  :: d_step { CAN_YIELD(i) -> yield(i) }           \
  :: d_step { CAN_APPEND(i) -> append(i) }         \
  :: d_step { CAN_COMMIT(i) -> commit(i) }

#define TOWARDS(i, j)                              \
  :: d_step { CAN_CANVASS(i, j) -> canvass(i, j) } \
  :: d_step { CAN_FOLLOW(j, i) -> follow(j, i) }   \
  :: d_step { CAN_COPY(j, i) -> copy(j, i) }       \
  :: d_step { CAN_EVICT(i, j) -> evict(i, j) }     \
  :: d_step { CAN_ADMIT(i, j) -> admit(i, j) }
#define PAIR(i, j) TOWARDS(i, j) TOWARDS(j, i)

inline found(first) {
  etcd.revision = 1;
  etcd.epoch = 1;
  etcd.leader = first;
  etcd.in_sync = ALL;
  next_revision = 2;
  for (p : 0 .. N - 1) { read(p) }
  lead(first);
  for (p : 0 .. N - 1) {
    if
    :: p != first -> follow(p, first)
    :: else
    fi
  }
  skip
}

active proctype group() {
  if
  :: d_step { found(0) }
  :: d_step { found(1) }
  fi;
  do
  MEMBER(0) MEMBER(1) MEMBER(2) PAIR(0, 1) PAIR(0, 2) PAIR(1, 2)
#if N == 4
  MEMBER(3) PAIR(0, 3) PAIR(1, 3) PAIR(2, 3)
#endif
#if defined(JOURNAL) || defined(DISK)
  :: d_step { !saved -> save() }
  :: d_step { saved && !struck -> strike_disk() }
#elif defined(WIPE)
  :: d_step { !struck -> strike_disk() }
#elif defined(ETCD)
  :: d_step { !saved -> save() }
  :: d_step { saved && !struck -> strike_etcd(old_record.revision + 1) }
  :: d_step { saved && !struck -> strike_etcd(next_revision) }
#endif
  od
}
