/* What keeps the search small. UNREDUCED turns it off, to check that it hides
   nothing. */

#define ACTS(i) (memory[i].role == LEADER || memory[i].role == CANDIDATE)

/* etcd will never be below this revision again. */
#define LOWEST_REVISION (struck -> etcd.revision : old_record.revision)

/* etcd may yet give the revision of `r` to a second record, so that `i` can
   stand on the first. */
#define MAY_RECUR(r, i)                                                                           \
  (ETCD && (struck -> lower && r.revision >= etcd.revision : r.revision > old_record.revision) && \
   r.epoch >= disk[i].promise && r.epoch < EPOCHS && (r.in_sync & ID(i)))

/* Any other reading only adds to what a member refuses. One that stands reads
   in the same step. */
#define WORTH_READING(i)                               \
  (UNREDUCED || !memory[i].adopted ||                  \
   etcd.leader == i && etcd.epoch > disk[i].promise || \
   ACTS(i) && etcd.epoch == disk[i].promise || !struck && MAY_RECUR(etcd, i))

/* If 0 leads first, 1 and 2 are alike, so the first swap need not be about 2. */
#define MIRRORED(i) \
  (!UNREDUCED && i == 2 && next_revision == 2 && etcd.leader == 0 && etcd.in_sync == ALL)

/* States that differ only in what nothing will read again become one. */
inline forget_dead() {
  for (p : 0 .. (UNREDUCED -> -1 : N - 1)) {
    if
    :: !ACTS(p) && !MAY_RECUR(known[p], p) -> copy_record(known[p], blank_record)
    :: else
    fi;
    disk[p].revision = ((disk[p].revision > LOWEST_REVISION) -> disk[p].revision : 0);
    v = memory[p].backs;
    if
    :: !ACTS(p) && v != 0 &&
       (disk[v - 1].promise > disk[p].promise || disk[v - 1].promise == disk[p].promise && !ACTS(v - 1)) ->
      memory[p].role = IDLE;
      memory[p].backs = 0;
      memory[p].catch_up_to = 0
    :: else
    fi
  }
  skip
}
