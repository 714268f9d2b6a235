# shellcheck shell=bash
# Runs as root inside the machine that deploy/vm/run boots, and nowhere else.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"' ERR
[[ -e /media/phase ]]
stty -F /dev/ttyS1 -onlcr

export FIRMLOG_SERVER=ring:
readonly config=/etc/firmlog/firmlogd.conf data=/var/lib/firmlog
readonly journal=/mnt/pmem/firmlog
declare -rA address=([grpc]=127.0.0.1:7420 [ring]=ring:)

ok() { echo "ok: $*"; }
property() { systemctl show firmlog --value -p "$1"; }
has() { [[ $(property "$1") == "$2" ]]; }
client() { setpriv --reuid app --regid app --init-groups firmlog --timeout 2m "$@"; }
said() { journalctl --sync && journalctl -b -u firmlog | grep -F -- "$1" >/dev/null; }
fails() { ! "$@" >/dev/null 2>&1; }

eventually() {
  local deadline=$((SECONDS + 300))
  until "$@"; do
    ((SECONDS < deadline))
    sleep 1
  done
}

# refuses_to_start EXIT_STATUS MESSAGE
refuses_to_start() {
  fails systemctl start firmlog
  sleep 3 # Longer than RestartSec=.
  has ActiveState failed
  has ExecMainStatus "$1"
  has NRestarts 0
  said "$2"
  systemctl reset-failed firmlog
}

install_package() {
  dpkg -i /media/firmlog.deb >/dev/null
  useradd app -G firmlog-clients
  useradd outsider
  has ActiveState inactive
  refuses_to_start 2 "there is no store in"
  ok "the package installs, and makes no store unasked"
}

try_as_shipped() {
  touch "$data/new-store"
  systemctl start firmlog
  client info | grep -w block >/dev/null
  fails setpriv --reuid outsider --regid outsider --init-groups firmlog info
  [[ $(stat -c %U "/proc/$(property MainPID)/status") == firmlog ]]
  ok "as shipped it runs as firmlog, on block, for the client group alone"
  systemctl stop firmlog
  has Result success
  rm -r "${data:?}"/*
}

# These are the steps of docs/persistent-memory.md.
move_to_persistent_memory() {
  ndctl create-namespace --force --reconfig=namespace0.0 --mode=fsdax --map=dev >/dev/null
  udevadm settle
  mkfs.ext4 -q -b 4096 -L pmem /dev/pmem0
  mkdir /mnt/pmem
  echo 'LABEL=pmem /mnt/pmem ext4 dax=always,noatime,nofail 0 2' >>/etc/fstab
  systemctl daemon-reload
  mount /mnt/pmem
  install -d -o firmlog -g firmlog -m 0700 "$journal"
  mkdir /etc/systemd/system/firmlog.service.d
  printf '[Unit]\nRequiresMountsFor=%s\n[Service]\nReadWritePaths=%s\n' \
    "$journal" "$journal" >/etc/systemd/system/firmlog.service.d/pmem.conf
  systemctl daemon-reload
  sed -i "s/^listen = off/listen = ${address[grpc]}/" "$config"
  printf 'journal = %s\njournal-size = 64MiB\n' "$journal" >>"$config"
  runuser -u firmlog -- firmlogd --config "$config" --check-config | grep '^medium *dax'
  firmlog probe "$journal" --size 16MiB --duration 2s | grep '^medium: *dax'
  [[ -z $(ls -A "$journal") ]]
  touch "$data/new-store"
  systemctl enable --quiet --now firmlog
  client info | grep -w dax >/dev/null
  said "medium dax: an acknowledged record survives power loss"
  ok "auto picks dax"
}

# Record N of each log is the number N. Each LSN is reported after its answer.
keep_appending() {
  local last=0
  for _ in {1..1000}; do
    last=$(seq $((last + 1)) $((last + 500)) | client --server "${address[$1]}" append "$1")
    echo "acknowledged $1 $last"
    if ((last >= 2500)); then touch "/run/$1-is-busy"; fi
  done
}

# The clients above are mostly starting up. This one is at work at the kill.
stream() {
  local number
  for ((number = 1; number <= 10000000; ++number)); do echo "$number"; done |
    client --server "${address[$1]}" append "$1-stream"
}

# A reader sees only what is committed, which is as good as an answer.
report_stream() {
  local count
  count=$(client read "$1-stream" | wc -l) && ((count >= 2500)) &&
    echo "acknowledged $1-stream $count"
}

first() {
  exec 2> >(cat) # On a terminal, the clients would draw progress over the report.
  install_package
  try_as_shipped
  move_to_persistent_memory
  sync # For the installation. The records get no such help.
  local transport
  for transport in grpc ring; do
    client create "$transport"
    client create "$transport-stream"
    keep_appending "$transport" &
  done
  eventually test -e /run/grpc-is-busy -a -e /run/ring-is-busy
  for transport in grpc ring; do
    stream "$transport" &
    eventually report_stream "$transport"
  done
  ok "gRPC and ring clients append"
  echo "ready to be killed"
  wait
}

check_records() {
  local log acknowledged stored
  for log in {grpc,ring}{,-stream}; do
    acknowledged=$(sed -n "s/^acknowledged $log //p" /media/first.report | sort -n | tail -n 1)
    client read "$log" >/run/records
    stored=$(wc -l </run/records)
    ((acknowledged >= 2500 && stored >= acknowledged))
    seq "$stored" | cmp - /run/records
    ok "$1, $log: $acknowledged records were acknowledged; $stored are there, in order"
  done
}

check_watchdog() {
  printf '[Service]\nWatchdogSec=10s\n' >/etc/systemd/system/firmlog.service.d/watchdog.conf
  echo 'latency-cpu = 1' >>"$config"
  systemctl daemon-reload
  systemctl restart firmlog
  ok "latency-cpu works in the sandbox"
  sed -i '$d' "$config"
  systemctl restart firmlog
  local pid
  pid=$(property MainPID)
  sleep 25
  has MainPID "$pid"
  ok "the watchdog leaves an idle daemon alone"

  # The daemon still runs, but its journal takes no write.
  sed -i '$a medium = block' "$config"
  systemctl restart firmlog
  client create stuck
  fsfreeze --freeze /mnt/pmem
  client append stuck once >/run/stuck &
  eventually said "Watchdog timeout"
  fsfreeze --unfreeze /mnt/pmem
  wait $!
  has NRestarts 1
  [[ $(client read stuck) == once ]]
  ok "the watchdog restarts a daemon whose disk hangs, and the append is stored once"
  sed -i '$d' "$config"
  rm /etc/systemd/system/firmlog.service.d/watchdog.conf
  systemctl daemon-reload
}

check_refusals() {
  systemctl stop firmlog
  systemctl reset-failed firmlog
  mount -t tmpfs none "$data" # An empty directory, as a missing mount leaves.
  refuses_to_start 2 "Is its filesystem mounted?"
  [[ -z $(ls -A "$data") ]]
  umount "$data"
  ok "no store appears in an empty data directory"

  cp "$data/store" /run/store
  printf rot | dd of="$data/store" bs=1 seek=40 conv=notrunc status=none
  refuses_to_start 3 corrupt
  cat /run/store >"$data/store"
  ok "a damaged store stops the service, with no restart"
}

sql() { runuser -u postgres -- psql -XAtq -v ON_ERROR_STOP=1 -c "$1"; }
answers() { [[ $(sql "$1" 2>/dev/null) == "$2" ]]; }
receiver() { systemctl show firmlog-postgres@main --value -p "$1"; }

# These are the steps of docs/postgres.md, on one machine.
check_postgres() {
  local cluster=/var/lib/postgresql/15/main backup=/var/lib/postgresql/base
  systemctl start firmlog postgresql@15-main
  sql "create role firmlog login replication password 'secret'"
  install -m 0600 /dev/stdin /etc/firmlog/postgres-main.conf <<END
SOURCE=host=127.0.0.1 user=firmlog
PGPASSWORD=secret
OPTIONS=--metrics 127.0.0.1:7430
END
  systemctl enable --quiet --now firmlog-postgres@main
  eventually answers 'select application_name, state from pg_stat_replication' 'firmlog|streaming'
  sql "alter system set synchronous_standby_names = 'firmlog'"
  systemctl reload postgresql@15-main
  eventually answers 'select sync_state from pg_stat_replication' sync
  runuser -u postgres -- pg_basebackup -D $backup --checkpoint fast
  sql "create table drill as select 'it is there' as proof"
  systemctl kill --signal KILL postgresql@15-main
  eventually fails systemctl --quiet is-active postgresql@15-main
  rm -r $cluster

  usermod -aG firmlog-clients postgres
  cp -a $backup $cluster
  echo "restore_command = 'firmlog-postgres --server ring: restore main %f %p'" \
    >>$cluster/postgresql.auto.conf
  runuser -u postgres -- touch $cluster/recovery.signal
  systemctl start postgresql@15-main
  eventually answers 'select pg_is_in_recovery()' f
  answers 'select * from drill' 'it is there'
  sql "insert into drill values ('and it goes on')"
  runuser -u postgres -- firmlog-postgres --server ring: trim main \
    --before "$(sed -n 's/^START WAL.*(file \(.*\))/\1/p' $backup/backup_label)"
  [[ $(receiver NRestarts) == 0 ]]
  ok "PostgreSQL recovers from the log, and its receiver follows"

  client fence main >/dev/null
  sql 'set synchronous_commit = local; delete from drill'
  eventually fails systemctl --quiet is-active firmlog-postgres@main
  sleep 3 # Longer than RestartSec=.
  [[ $(receiver ActiveState) == failed && $(receiver ExecMainStatus) == 251 ]]
  ok "a receiver that was fenced stays down"
  systemctl stop postgresql@15-main
  systemctl start firmlog-postgres@main
}

check_upgrade_and_removal() {
  systemctl start firmlog
  local pid receiver_pid
  pid=$(property MainPID)
  receiver_pid=$(receiver MainPID)
  dpkg -i /media/firmlog.deb >/dev/null
  has ActiveState active
  fails has MainPID "$pid"
  [[ $(receiver ActiveState) == active && $(receiver MainPID) != "$receiver_pid" ]]
  ok "an upgrade restarts the services"

  cp "$config" /run/config
  dpkg --purge firmlog >/dev/null
  has ActiveState inactive
  [[ $(receiver MainPID) == 0 && ! -e $config && ! -e /usr/bin/firmlogd ]]
  dpkg -i /media/firmlog.deb >/dev/null
  cp /run/config "$config"
  systemctl start firmlog
  check_records "after a purge and a new install"
}

second() {
  eventually has ActiveState active
  said "the store was not closed"
  client info | grep -w dax >/dev/null
  check_records "after the kill"
  systemd-analyze security --threshold=20 --no-pager firmlog | tail -n 1
  check_watchdog
  check_refusals
  check_postgres
  check_upgrade_and_removal
  echo "all passed"
}

case $(</media/phase) in
  first) first ;;
  second) second ;;
esac
