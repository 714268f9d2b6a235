# Model-checks the rules of replication, and that each is needed.
packages=(spin gcc)

run() {
  idly tests/model/check <<'END'
holds   JOURNAL EPOCHS=3 CHANGES=1
holds   DISK    EPOCHS=3 CHANGES=1
holds   WIPE    EPOCHS=3 CHANGES=1
holds   JOURNAL EPOCHS=2 CHANGES=1 RESTARTS=1
holds   ETCD    EPOCHS=2 CHANGES=1 RESTARTS=1

# The same bounds, each without one rule.
breaks  JOURNAL EPOCHS=3 CHANGES=1 LEAD_AT_ONCE
breaks  ETCD    EPOCHS=2 CHANGES=1 RESTARTS=1 LEAD_AT_ONCE
breaks  JOURNAL EPOCHS=3 CHANGES=1 LOOSE_RANK
breaks  JOURNAL EPOCHS=3 CHANGES=1 LEAD_FIRST_RECORD
breaks  JOURNAL EPOCHS=3 CHANGES=1 TRUST_UNVOUCHED

# A group that never commits would pass too.
reaches JOURNAL EPOCHS=3 CHANGES=1 WITNESS
reaches DISK    EPOCHS=3 CHANGES=1 WITNESS
reaches WIPE    EPOCHS=3 CHANGES=1 WITNESS
reaches ETCD    EPOCHS=2 CHANGES=1 RESTARTS=1 WITNESS

unfinished JOURNAL EPOCHS=2 CHANGES=1 DEPTH=35
END
}
