#!/usr/bin/env bash
# Uses the installed Maven artifact from outside the checkout: runs the README's
# code, and the dialogue in the example's README, against $FIRMLOGD.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill || true; wait; rm -rf "$work"' EXIT

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

cp -r "$root"/examples/java/{pom.xml,src} "$work"
cd "$work"
# readme_code FIRST LAST: prints those of the README's blocks of Java.
readme_code() {
  awk -v first="$1" -v last="$2" '/^```/ { inside = /java/; n += inside; next }
    inside && n >= first && n <= last' "$root/client/java/README.md"
}
readme_code 1 1 >src/main/java/Hello.java
cat >src/main/java/Billing.java <<END
import com.google.protobuf.ByteString;
import dev.firmlog.*;
import dev.firmlog.v1.*;
import dev.firmlog.v1.Record;
import java.util.List;

class Billing {
  public static void main(String[] args) {
    try (FirmlogClient client = FirmlogClient.connect()) {
      $(readme_code 2 99)
    }
  }
}
END
mvn -B -q compile
java=(java -XX:TieredStopAtLevel=1 -cp 'target/classes:target/dependency/*')

mkfifo messages
"$FIRMLOGD" --data data --socket "$work/socket" --listen 127.0.0.1:0 \
  --journal-size 16MiB 2>messages &
exec 3<messages
while read -r -t 60 -u 3 line || fail "firmlogd did not start: $line"; [[ $line != *' ready' ]]; do
  if [[ $line == *'listening on 127.0.0.1:'* ]]; then tcp=${line##* }; fi
done

mkfifo {A,B}.{in,out}
"${java[@]}" example.KvStore "$tcp" <A.in >A.out &
first=$!
exec 4>A.in 5<A.out
"${java[@]}" example.KvStore "ring:$work/socket" <B.in >B.out 4>&- &
second=$!
exec 6>B.in 7<B.out
declare -A input=([A]=4 [B]=6) output=([A]=5 [B]=7)
steps=0
while IFS='`' read -r row command _ expected _; do
  copy=${row:2:1}
  echo "$command" >&"${input[$copy]}"
  read -r -t 60 -u "${output[$copy]}" answer || fail "$copy did not answer '$command'"
  [[ $answer == "$expected" ]] || fail "$copy answered '$command' with '$answer', not '$expected'"
  steps=$((steps + 1))
done < <(grep '^| [AB] |' "$root/examples/java/README.md")
((steps > 0)) || fail "the example's README has no dialogue"
exec 4>&- 6>&-
wait "$first"
wait "$second"

# What is left is what a user of gRPC alone gets.
rm target/dependency/jna-*.jar
for jar in target/dependency/*.jar; do
  # A jar's file names are not compressed.
  if grep -qaE '[[:alnum:]_-]{4}\.(so|dll|dylib|jnilib)PK' "$jar"; then fail "$jar has native code"; fi
done
"${FIRMLOGD%d}" --server "$tcp" create orders
[[ $(FIRMLOG_SERVER=unix:$work/socket "${java[@]}" Hello) == 1 ]] || fail "Hello did not append"
"${FIRMLOGD%d}" --server "$tcp" create invoices
"${FIRMLOGD%d}" --server "$tcp" create parcels
FIRMLOG_SERVER=$tcp "${java[@]}" Billing
[[ $("${FIRMLOGD%d}" --server "$tcp" read invoices) == $'hello\npaid' ]] ||
  fail "the README's consumer or commit did not append"
[[ $("${FIRMLOGD%d}" --server "$tcp" read parcels | sort) == $'hello\npaid' ]] ||
  fail "the README's worker did not append"
[[ $(FIRMLOG_SERVER=ring:$work/socket "${java[@]}" Hello 2>&1) == *net.java.dev.jna:jna* ]] ||
  fail "a ring: address did not ask for JNA"
echo "The installed artifact appends, and the example's $steps steps pass."
