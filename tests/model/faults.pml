/* Restarts, and the one fault that JOURNAL, DISK, WIPE or ETCD selects. Disk
   faults strike member 0, which the first leader may or may not be. */

/* Nobody can tell a member that is down from a slow one, so it crashes and
   makes its first reading in one step. */
inline restart(i) {
  forget_role(i);
  memory[i].adopted = false;
  memory[i].vouched = false;
  memory[i].backs = 0;
  copy_record(known[i], blank_record);
  printf("%d restarts\n", i);
  read(i)
}

/* A leader sends an entry while it makes it durable, so a crash may take from it
   what a follower has. */
#define CAN_LOSE(i, kept)                                                           \
  (memory[i].role == LEADER && kept < disk[i].end && kept >= memory[i].committed && \
   kept >= disk[i].synced_end)
inline crash(i, kept) {
  restarts++;
  printf("%d crashes, and keeps %d of %d entries\n", i, kept, disk[i].end);
  disk[i].end = kept;
  for (k : disk[i].end .. ENTRIES - 1) { disk[i].journal[k] = 0 }
  restart(i)
}

#define copy_journal(to, from)                                    \
  for (k : 0 .. ENTRIES - 1) { to.journal[k] = from.journal[k] }; \
  to.end = from.end

#define copy_marks(to, from)             \
  to.promise = from.promise;             \
  to.revision = from.revision;           \
  to.in_sync_after = from.in_sync_after; \
  to.synced_epoch = from.synced_epoch;   \
  to.synced_end = from.synced_end;       \
  to.synced_last = from.synced_last;     \
  to.suspect = from.suspect

/* The fault goes back to the latest state that was saved. */
inline save() {
  printf("the state to go back to is this one\n");
  if
  :: JOURNAL -> copy_journal(old_disk, disk[0])
  :: DISK -> copy_journal(old_disk, disk[0]); copy_marks(old_disk, disk[0])
  :: ETCD -> copy_record(old_record, etcd)
  :: else
  fi
}

#define DISK_FAULT (JOURNAL || DISK || WIPE)
inline strike_disk() {
  struck = true;
  printf("the fault strikes the disk of 0, and leaves %d entries\n", old_disk.end);
  copy_journal(disk[0], old_disk);
  if
  :: !JOURNAL -> copy_marks(disk[0], old_disk)
  :: else
  fi;
  wiped = WIPE;
  disk[0].suspect = WIPE;
  copy_journal(old_disk, blank_disk);
  copy_marks(old_disk, blank_disk);
  restart(0)
}

#define CAN_STRIKE_ETCD (ETCD && !struck && etcd.revision > old_record.revision)
inline strike_etcd(revision_after) {
  struck = true;
  lower = revision_after < next_revision;
  next_revision = revision_after;
  copy_record(etcd, old_record);
  copy_record(old_record, blank_record);
  printf("etcd goes back to revision %d, and its next is %d\n", etcd.revision, next_revision)
}
