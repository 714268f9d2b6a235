/* Restarts, and the one fault that JOURNAL, DISK, WIPE or ETCD selects. Disk
   faults strike member 0, which the first leader may or may not be. */

/* Nobody can tell a member that is down from a slow one, so it crashes and
   makes its first reading in one step. */
inline restart(i) {
  forget_role(i);
  memory[i].adopted = false;
  memory[i].vouched = false;
  memory[i].backs = 0;
  known[i].revision = 0;
  known[i].epoch = 0;
  known[i].leader = 0;
  known[i].in_sync = 0;
  known[i].in_sync_after = 0;
  printf("%d restarts\n", i);
  read(i)
}

bool saved;
Disk old_disk;
Record old_record;

#define copy_journal(to, from)                                   \
  for (k : 0 .. ENTRIES - 1) { to.journal[k] = from.journal[k] };\
  to.end = from.end

#define copy_marks(to, from)             \
  to.promise = from.promise;             \
  to.revision = from.revision;           \
  to.in_sync_after = from.in_sync_after; \
  to.synced_epoch = from.synced_epoch;   \
  to.synced_end = from.synced_end;       \
  to.synced_last = from.synced_last;     \
  to.suspect = from.suspect

hidden Disk blank_disk;
hidden Record blank_record;

inline save() {
  saved = true;
  printf("the state to go back to is this one\n");
#if defined(JOURNAL) || defined(DISK)
  copy_journal(old_disk, disk[0]);
#endif
#ifdef DISK
  copy_marks(old_disk, disk[0]);
#endif
#ifdef ETCD
  copy_record(old_record, etcd);
#endif
}

inline strike_disk() {
  struck = true;
  printf("the fault strikes the disk of 0\n");
  copy_journal(disk[0], old_disk);
#ifndef JOURNAL
  copy_marks(disk[0], old_disk);
#endif
#ifdef WIPE
  wiped = true;
  disk[0].suspect = true;
#endif
  copy_journal(old_disk, blank_disk);
  copy_marks(old_disk, blank_disk);
  restart(0)
}

inline strike_etcd(revision_after) {
  struck = true;
  next_revision = revision_after;
  copy_record(etcd, old_record);
  copy_record(old_record, blank_record);
  printf("etcd goes back to revision %d, and its next is %d\n", etcd.revision, next_revision)
}
