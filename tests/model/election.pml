/* Readings of the record, candidates and their canvasses. */

/* `synced` speaks only for the very journal that it was set on. */
#define ENDS_AT_MARK(i) (disk[i].end == disk[i].synced_end && LAST_EPOCH(i) == disk[i].synced_last)
#define REACHES_MARK(i) (disk[i].end >= disk[i].synced_end && disk[i].synced_epoch > LAST_EPOCH(i))
#define SYNCED_COUNTS(i) (!NO_SYNCED_MARK && (LOOSE_RANK -> REACHES_MARK(i) : ENDS_AT_MARK(i)))
#define RANK(i) (8 * (SYNCED_COUNTS(i) -> disk[i].synced_epoch : LAST_EPOCH(i)) + disk[i].end)

/* A report arrives at once. That covers a late one, as the candidate may decide
   at any later time, or without having asked. */
inline report(i, c) {
  memory[c].reported = memory[c].reported | ID(i);
  memory[c].unsuspected = memory[c].unsuspected | (disk[i].suspect -> 0 : ID(i));
  memory[c].vouchers = memory[c].vouchers | ((memory[i].vouched && !disk[i].suspect) -> ID(i) : 0);
  u = RANK(i);
  if
  :: i == c || u > memory[c].best_rank -> memory[c].best = i; memory[c].best_rank = u
  :: else
  fi;
  printf("%d reports rank (%d, %d) to %d, vouched %d\n", i, u / 8, u % 8, c, memory[i].vouched)
}

/* An earlier run may have led the epoch that a run finds at its start. */
#define MAY_TAKE_UP(i) (memory[i].adopted -> etcd.epoch > disk[i].promise : LEAD_FIRST_RECORD)

/* A refusal only stops a member, as does a reading that never comes, so it
   leaves no trace here. */
#define REFUSES(i)                                                                   \
  (etcd.revision < disk[i].revision || etcd.in_sync_after < disk[i].in_sync_after || \
   etcd.epoch < disk[i].promise)
inline read(i) {
  if
  :: REFUSES(i) -> printf("%d refuses the record\n", i)
  :: else ->
    printf("%d adopts revision %d: epoch %d, leader %d, in_sync %d\n", i, etcd.revision,
           etcd.epoch, etcd.leader, etcd.in_sync);
    if
    :: memory[i].role == LEADER && etcd.revision > known[i].revision ->
      memory[i].awaited = etcd.in_sync
    :: else
    fi;
    if
    :: !memory[i].adopted || etcd.revision > known[i].revision ->
      copy_record(known[i], etcd);
      disk[i].revision = (ETCD -> etcd.revision : 0); /* Dead otherwise. */
      disk[i].in_sync_after = etcd.in_sync_after
    :: else
    fi;
    if
    :: MAY_TAKE_UP(i) && SAME_RECORD(known[i], etcd) && etcd.leader == i &&
       (etcd.in_sync & ID(i)) ->
      enter(i, etcd.epoch, i);
      memory[i].role = CANDIDATE;
      report(i, i)
    :: else
    fi;
    if
    :: known[i].epoch > disk[i].promise -> enter(i, known[i].epoch, known[i].leader)
    :: else
    fi;
    memory[i].adopted = true
  fi
}

/* Also a hand-over to i, for whatever cause. */
#define CAN_STAND(i)                                                                 \
  (CAN_SWAP(i) && (known[i].in_sync & ID(i)) && known[i].epoch == disk[i].promise && \
   known[i].epoch < EPOCHS)
inline stand(i) {
  copy_record(proposal, known[i]);
  proposal.epoch++;
  proposal.leader = i;
  printf("%d swaps in epoch %d\n", i, proposal.epoch);
  swap(i)
}

#define BACKS(i, c) (memory[i].backs == c + 1 || REPORT_TO_ANY)
#define CAN_CANVASS(c, i)                                               \
  (memory[c].role == CANDIDATE && !(memory[c].reported & OF_NAME(i)) && \
   memory[i].adopted &&                                                 \
   (disk[i].promise < disk[c].promise ||                                \
    disk[i].promise == disk[c].promise && BACKS(i, c) && memory[i].role == IDLE))
inline canvass(c, i) {
  v = disk[c].promise;
  enter(i, v, c);
  /* A report that blocks the election may be lost, so it is just not counted. */
  if
  :: disk[i].in_sync_after <= known[c].in_sync_after -> report(i, c)
  :: else -> printf("%d enters epoch %d, but is not counted\n", i, disk[i].promise)
  fi
}

#define ALL_REPORTED(c) ((NAMES(known[c].in_sync) & ~NAMES(memory[c].reported)) == 0)
#define HAS_VOUCHER(c) (memory[c].vouchers & known[c].in_sync)
#define CORROBORATED(c) \
  (HAS_VOUCHER(c) || COUNT(memory[c].reported & known[c].in_sync) >= 2 || TRUST_UNVOUCHED)
#define QUORUM(c)                                                   \
  ((memory[c].unsuspected & known[c].in_sync) && CORROBORATED(c) && \
   COUNT(memory[c].reported) >= N - M + 1)
/* There are no clocks: any report may be fresh, unless etcd has gone back. */
#define FRESH_QUORUM(c)                   \
  (!(ETCD && struck) && HAS_VOUCHER(c) && \
   (COUNT(memory[c].reported) >= M || COUNT(memory[c].reported) >= N - M + 1))
#define ENOUGH(c) \
  (LEAD_AT_ONCE -> !disk[c].suspect : (ALL_REPORTED(c) || QUORUM(c) || FRESH_QUORUM(c)))

#define CAN_LEAD(c) (memory[c].role == CANDIDATE && ENOUGH(c) && memory[c].best == c)

#define CAN_YIELD(c)                                                                 \
  (memory[c].role == CANDIDATE && ENOUGH(c) && memory[c].best != c && CAN_SWAP(c) && \
   known[c].epoch < EPOCHS)
inline yield(c) {
  copy_record(proposal, known[c]);
  v = memory[c].best;
  proposal.epoch++;
  proposal.leader = v;
  proposal.in_sync = proposal.in_sync & ~OF_NAME(v) | memory[c].reported & OF_NAME(v);
  printf("%d swaps in epoch %d for %d\n", c, proposal.epoch, v);
  swap(c)
}
