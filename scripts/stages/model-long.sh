# Model-checks the rules of replication within larger bounds.
packages=(spin gcc)

run() {
  tests/model/check <<'END'
holds  JOURNAL EPOCHS=3 CHANGES=1 RESTARTS=1
holds  DISK    EPOCHS=3 CHANGES=1 RESTARTS=1
holds  WIPE    EPOCHS=3 CHANGES=2
holds  ETCD    EPOCHS=3 CHANGES=1 RESTARTS=1
holds  ETCD    EPOCHS=3 CHANGES=2 EVICTED=1
holds  JOURNAL EPOCHS=3 CHANGES=1 ENTRIES=2
holds  WIPE    EPOCHS=3 CHANGES=1 ENTRIES=2
holds  ETCD    EPOCHS=2 CHANGES=1 ENTRIES=2 RESTARTS=1

# The rules that only longer runs need.
breaks ETCD    EPOCHS=3 CHANGES=1 RESTARTS=1 REPORT_TO_ANY
holds  JOURNAL EPOCHS=4
breaks JOURNAL EPOCHS=4 NO_SYNCED_MARK
holds  JOURNAL EPOCHS=4 ENTRIES=2
breaks JOURNAL EPOCHS=4 ENTRIES=2 COMMIT_EARLY

holds  DISK    EPOCHS=2 CHANGES=1 RESTARTS=1 UNREDUCED
holds  ETCD    EPOCHS=2 CHANGES=1 RESTARTS=1 UNREDUCED

# A limit of the rules: two sets in sync need share no member unless
# min_in_sync is a majority.
breaks ETCD    EPOCHS=2 CHANGES=1 N=4 M=2 EVICTED=2
holds  ETCD    EPOCHS=2 CHANGES=1 N=4 M=3 EVICTED=1
END
}
