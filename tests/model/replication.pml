/* A leader's appends, commits and changes of in_sync, and its followers. */

inline swap(i) {
  if
  :: proposal.in_sync != known[i].in_sync -> proposal.in_sync_after = known[i].revision + 1
  :: else
  fi;
  proposal.revision = next_revision;
  next_revision++;
  copy_record(etcd, proposal)
}
#define CAN_SWAP(i) (known[i].revision == etcd.revision)

inline forget_role(i) {
  memory[i].role = IDLE;
  memory[i].catch_up_to = 0;
  memory[i].reported = 0;
  memory[i].unsuspected = 0;
  memory[i].vouchers = 0;
  memory[i].best = 0;
  memory[i].best_rank = 0;
  memory[i].committed = 0;
  memory[i].awaited = 0;
  memory[i].heard = 0;
  for (k : 0 .. N - 1) { memory[i].acked[k] = 0 }
}

inline enter(i, new_epoch, for_whom) {
  forget_role(i);
  disk[i].promise = new_epoch;
  memory[i].backs = for_whom + 1
}

inline check_leader(i) {
  for (k : 0 .. ENTRIES - 1) {
    leader_lacks_entry = committed[k] != 0 && committed_in[k] < disk[i].promise &&
                         disk[i].journal[k] != committed[k];
    assert(!leader_lacks_entry)
  }
}

inline lead(i) {
  forget_role(i);
  memory[i].role = LEADER;
  memory[i].vouched = true;
  memory[i].awaited = known[i].in_sync;
  disk[i].synced_epoch = disk[i].promise;
  disk[i].synced_end = disk[i].end;
  disk[i].synced_last = LAST_EPOCH(i);
  disk[i].suspect = false;
  printf("%d leads epoch %d with %d entries\n", i, disk[i].promise, disk[i].end);
  successor = ((WITNESS && struck && i != last_leader) -> i + 1 : 0);
  last_leader = (WITNESS -> i : 0);
  check_leader(i)
}

inline differ_from(entry) {
  u = ((EPOCH_OF(entry) == EPOCH_OF(u) && entry >= u) -> entry + 1 : u)
}

#define CAN_APPEND(i) (memory[i].role == LEADER && disk[i].end < ENTRIES)
inline append(i) {
  v = disk[i].end;
  u = 8 * disk[i].promise;
  for (k : 0 .. N - 1) { differ_from(disk[k].journal[v]) }
  differ_from(old_disk.journal[v]);
  differ_from(committed[v]);
  disk[i].journal[v] = u;
  disk[i].end++;
  printf("%d appends entry %d in epoch %d\n", i, disk[i].end, disk[i].promise)
}

#define MUST_MARK(f, l)                 \
  (disk[f].end >= disk[l].synced_end && \
   (disk[f].synced_epoch != disk[l].synced_epoch || disk[f].synced_end != disk[l].synced_end))

/* An acknowledgement arrives at once and is never forgotten. That covers a late
   one, as nothing obliges the leader to act on it. */
inline acknowledge(f, l) {
  if
  :: MUST_MARK(f, l)
  :: else ->
    if
    :: disk[f].end >= memory[f].catch_up_to ->
      memory[f].catch_up_to = 0;
      memory[f].vouched = true;
      disk[f].suspect = false
    :: else
    fi;
    if
    :: !(memory[l].heard & ID(f)) || disk[f].end > memory[l].acked[f] ->
      memory[l].acked[f] = disk[f].end
    :: else
    fi;
    memory[l].heard = memory[l].heard & ~OF_NAME(f) | ID(f)
  fi
}

/* A step of its own, as a crash may come between the journal and the mark. */
#define CAN_MARK(f, l) (FOLLOWS(f, l) && MUST_MARK(f, l))
inline mark(f, l) {
  disk[f].synced_epoch = disk[l].synced_epoch;
  disk[f].synced_end = disk[l].synced_end;
  disk[f].synced_last = disk[l].synced_last;
  printf("%d is synced to epoch %d\n", f, disk[f].synced_epoch);
  acknowledge(f, l)
}

#define CAN_FOLLOW(f, l)                            \
  (memory[l].role == LEADER && memory[f].adopted && \
   (disk[f].promise < disk[l].promise ||            \
    disk[f].promise == disk[l].promise && memory[f].role < LEADER))
inline follow(f, l) {
  v = disk[l].promise;
  enter(f, v, l);
  memory[f].role = FOLLOWER;
  memory[f].catch_up_to = disk[l].end;
  /* The last entry of an epoch that starts at the same place in both. */
  v = 0;
  for (k : 0 .. ENTRIES - 1) {
    if
    :: k < disk[f].end && EPOCH_OF(disk[f].journal[k]) == EPOCH_OF(disk[l].journal[k]) &&
       (k == v || EPOCH_OF(disk[f].journal[k - 1]) != EPOCH_OF(disk[f].journal[k]) &&
                  EPOCH_OF(disk[l].journal[k - 1]) != EPOCH_OF(disk[l].journal[k])) ->
      v = k + 1
    :: else
    fi
  }
  printf("%d follows %d in epoch %d, and cuts %d entries\n", f, l, disk[f].promise, disk[f].end - v);
  for (k : v .. ENTRIES - 1) {
    committed_entry_cut = committed[k] != 0 && disk[f].journal[k] == committed[k];
    assert(!committed_entry_cut);
    disk[f].journal[k] = 0
  }
  disk[f].end = v;
  acknowledge(f, l)
}

#define FOLLOWS(f, l)                                        \
  (memory[f].role == FOLLOWER && memory[l].role == LEADER && \
   memory[f].backs == l + 1 && disk[f].promise == disk[l].promise)
#define CAN_COPY(f, l) (FOLLOWS(f, l) && disk[f].end < disk[l].end)
inline copy(f, l) {
  disk[f].journal[disk[f].end] = disk[l].journal[disk[f].end];
  disk[f].end++;
  printf("%d copies entry %d from %d\n", f, disk[f].end, l);
  acknowledge(f, l)
}

#define CAN_COMMIT(i)                                               \
  (memory[i].role == LEADER && memory[i].committed < disk[i].end && \
   (memory[i].awaited & ~(memory[i].heard | ID(i))) == 0)
inline commit(i) {
  v = disk[i].end;
  for (k : 0 .. N - 1) {
    if
    :: k != i && (memory[i].awaited & OF_NAME(k)) && memory[i].acked[k] < v ->
      v = memory[i].acked[k]
    :: else
    fi
  }
  if
  :: (v >= disk[i].synced_end || COMMIT_EARLY) && v > memory[i].committed ->
    memory[i].committed = v;
    printf("%d commits up to %d\n", i, v);
    commit_after_fail_over = successor == i + 1 && v > disk[i].synced_end && changes > 0;
    assert(!commit_after_fail_over);
    for (k : 0 .. v - 1) {
      two_entries_committed = committed[k] != 0 && committed[k] != disk[i].journal[k];
      assert(!two_entries_committed);
      if
      :: committed[k] == 0 || committed_in[k] > disk[i].promise ->
        committed[k] = disk[i].journal[k];
        committed_in[k] = disk[i].promise
      :: else
      fi
    }
    for (p : 0 .. N - 1) {
      if
      :: memory[p].role == LEADER -> check_leader(p)
      :: else
      fi
    }
  :: else
  fi
}

/* The leader learns the outcome only by a later reading, so until then it
   awaits the old set and the new. */
inline change_in_sync(i, set) {
  copy_record(proposal, known[i]);
  proposal.in_sync = set;
  memory[i].awaited = memory[i].awaited | set;
  changes++;
  swap(i)
}
#define CAN_CHANGE(i) (memory[i].role == LEADER && CAN_SWAP(i) && changes < CHANGES)

#define CAN_EVICT(l, f) \
  (CAN_CHANGE(l) && (known[l].in_sync & OF_NAME(f)) && COUNT(known[l].in_sync) > M)
inline evict(l, f) {
  printf("%d evicts %d\n", l, f);
  v = known[l].in_sync & ~OF_NAME(f);
  change_in_sync(l, v)
}

#define CAN_ADMIT(l, f)                                                   \
  (CAN_CHANGE(l) && (memory[l].heard & OF_NAME(f) & ~known[l].in_sync) && \
   memory[l].acked[f] >= memory[l].committed && memory[l].acked[f] >= disk[l].synced_end)
#define OTHERS(l, f) (known[l].in_sync & ~(OF_NAME(l) | OF_NAME(f)))
#define CAN_REPLACE(l, f) (CAN_ADMIT(l, f) && M <= 2 && OTHERS(l, f))
inline admit(l, f, evicts_others) {
  v = known[l].in_sync & (evicts_others -> OF_NAME(l) : ~OF_NAME(f));
  v = v | memory[l].heard & OF_NAME(f);
  printf("%d admits %d, for in_sync %d\n", l, f, v);
  change_in_sync(l, v)
}
