/* What a search takes from its environment, since compiling the model for each
   would take longer than most searches. Each is 0 unless it is set. */

#define EACH_OPTION(X)                                                         \
  /* Bounds. */                                                                \
  X(EPOCHS)                                                                    \
  X(CHANGES)  /* How often leaders change in_sync. */                          \
  X(RESTARTS) /* Besides the one that a disk fault brings. */                  \
  X(EVICTED)  /* How many members start outside in_sync. */                    \
  /* The fault: at most one of these. */                                       \
  X(JOURNAL) /* A member's journal goes back. */                               \
  X(DISK)    /* Its journal and its marks go back. */                          \
  X(WIPE)                                                                      \
  X(ETCD)                                                                      \
  /* Each of these breaks a rule. */                                           \
  X(LEAD_AT_ONCE)      /* The winner in etcd compares no journals. */          \
  X(LOOSE_RANK)        /* `synced` counts for any journal that is as long. */  \
  X(NO_SYNCED_MARK)    /* A journal ranks by its last entry alone. */          \
  X(COMMIT_EARLY)      /* Before all have what the leader started with. */     \
  X(LEAD_FIRST_RECORD) /* A run takes up the epoch that it finds. */           \
  X(TRUST_UNVOUCHED)   /* One member in sync will do, even after a restart. */ \
  X(REPORT_TO_ANY)     /* A member reports to two candidates of one epoch. */  \
  /* Checks of the model itself. */                                            \
  X(WITNESS)   /* Fails at a commit after a fault and a fail-over. */          \
  X(UNREDUCED) /* Does without reduce.pml. */

#define DECLARE(name) hidden byte name;
EACH_OPTION(DECLARE)

#define LOAD(name) c_code { name = getenv(#name) ? atoi(getenv(#name)) : 0; };
