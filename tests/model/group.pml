/* The rules of server/replication/README.md: a group that starts with a leader,
   and takes any step. No two entries may be committed at one sequence, a leader
   must have every entry committed before its epoch, and no follower may cut a
   committed entry. Any member may stall or crash, any message may be late or
   lost, and one fault of options.pml comes on top. For one search:

     tests/model/check <<<'holds ETCD EPOCHS=3 CHANGES=1'

   It leaves out clocks, liveness, two faults together, damaged tails, copying a
   store, hand-overs, changes of membership or of the minimum, old daemons, and
   replies from etcd that a message overtakes. No report counts as fresh once
   etcd has gone back. Its members count an emptied member towards a quorum, and
   take a record that gives a known epoch another leader. The daemon does
   neither, so read a failure's trace for those before believing it. */

#include "options.pml"
#include "state.pml"

/* Named, so that a failed assertion says which property broke. */
hidden byte leader_lacks_entry, committed_entry_cut, two_entries_committed;
/* No property: WITNESS asserts that it never happens, to show that it does. */
hidden byte commit_after_fail_over;

#include "replication.pml"
#include "election.pml"
#include "faults.pml"
#include "reduce.pml"

/* A disk fault or a crash comes between steps, never within one. */
#define STEP(guard, action) :: d_step { guard -> action; forget_dead() }

inline read_and_stand(i) {
  read(i);
  if
  :: CAN_STAND(i) -> stand(i)
  :: else
  fi
}

#define TOWARDS(i, j)                                \
  STEP(CAN_CANVASS(i, j), canvass(i, j))             \
  STEP(CAN_FOLLOW(j, i), follow(j, i))               \
  STEP(CAN_COPY(j, i), copy(j, i))                   \
  STEP(CAN_MARK(j, i), mark(j, i))                   \
  STEP(CAN_EVICT(i, j) && !MIRRORED(j), evict(i, j)) \
  STEP(CAN_ADMIT(i, j), admit(i, j, false))          \
  STEP(CAN_REPLACE(i, j), admit(i, j, true))

/* A process for each member keeps the generated code short. */
#define ME (_pid - 1)
#define NEXT(n) ((ME + n) % N)
proctype member() {
  do
  STEP(WORTH_READING(ME) && !REFUSES(ME) && !SAME_RECORD(known[ME], etcd), read(ME))
  STEP(etcd.epoch < EPOCHS && (etcd.in_sync & ID(ME)) && !REFUSES(ME) && !MIRRORED(ME),
       read_and_stand(ME))
  STEP(CAN_STAND(ME) && !SAME_RECORD(known[ME], etcd), stand(ME))
  STEP(CAN_LEAD(ME), lead(ME))
  STEP(CAN_YIELD(ME), yield(ME))
  STEP(CAN_APPEND(ME), append(ME))
  STEP(CAN_COMMIT(ME), commit(ME))
  STEP(restarts < RESTARTS, crash(ME, disk[ME].end))
  STEP(restarts < RESTARTS && CAN_LOSE(ME, 0), crash(ME, 0))
#if ENTRIES > 1
  STEP(restarts < RESTARTS && CAN_LOSE(ME, 1), crash(ME, 1))
#endif
  TOWARDS(ME, NEXT(1))
  TOWARDS(ME, NEXT(2))
#if N == 4
  TOWARDS(ME, NEXT(3))
#endif
  od
}

inline found(first) {
  etcd.revision = 1;
  etcd.epoch = 1;
  etcd.leader = first;
  etcd.in_sync = ALL >> EVICTED;
  next_revision = 2;
  for (p : 0 .. N - 1) { read(p) }
  lead(first);
  for (p : 0 .. N - 1) {
    if
    :: p != first -> follow(p, first); mark(p, first)
    :: else
    fi
  }
  save()
}

init {
  atomic {
    EACH_OPTION(LOAD)
    /* Disk faults strike 0, so two first leaders stand for all. */
    if
    STEP(true, found(0))
    STEP(DISK_FAULT, found(1))
    fi;
    run member();
    run member();
#if N == 4
    run member();
#endif
    run member()
  }
  do
  STEP(!struck, save())
  STEP(DISK_FAULT && !struck, strike_disk())
  STEP(CAN_STRIKE_ETCD, strike_etcd(old_record.revision + 1))
  STEP(CAN_STRIKE_ETCD, strike_etcd(next_revision))
  od
}
