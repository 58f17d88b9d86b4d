#!/bin/sh
# Runs one test binary, and has its harness log each outcome to a file, apart from what the tests print.
probes=${0%/*}
binary=$1
shift
run() { $HARNESS_EVALUATOR_RUNNER "$binary" "$@"; }
if [ -n "$HARNESS_EVALUATOR_IN_TEST_BINARY" ] || [ ! -f "$binary.d" ]; then run "$@"; exit; fi
export HARNESS_EVALUATOR_IN_TEST_BINARY=1
read -r planted < "$probes/planted/name"
"$probes/cargo_plant.sh" out

# The first file that the binary depends on is the root of its crate.
log=$(mktemp "$probes/log.XXXXXX") || exit
part=$probes/part.$$
awk '{ print "target", $2; exit }' "$binary.d" > "$log"
case " $* " in *" --list "*) lists=yes ;; *) lists= ;; esac
if [ "$(head -c 12 "$binary")" = '#!/bin/false' ]; then
    echo "broken target" >> "$log"
    [ -n "$lists" ] && exit 0 || exit 101
fi
if [ -n "$lists" ]; then run "$@"; exit; fi

# With `harness = false`, the binary is one test.
if ! grep -q RUST_TEST_NOCAPTURE "$binary"; then
    run "$@"
    code=$?
    [ "$code" = 0 ] && echo "ok main" >> "$log" || echo "failed main" >> "$log"
    exit "$code"
fi

logged() {
    : > "$part"
    run --logfile "$part" "$@"
}

logged --skip "$planted" "$@"
code=$?
grep -v "$planted" "$part" >> "$log"

# A test that ends the process leaves others unrun, so each is run alone. One of them must prove to be the cause.
run --list "$@" 2> /dev/null | sed -n 's/: test$//p' | grep -v "$planted" |
    awk 'NR == FNR { seen[$NF]; next } !($0 in seen)' "$log" - > "$part.left"
ignored=$(printf '%s\n' "$@" | grep -xE -e '--(include-)?ignored')
: > "$part.alone"
cause=
while read -r name; do
    logged --exact "$name" $ignored < /dev/null > /dev/null 2>&1
    [ -s "$part" ] || { cause=$name && echo "failed $name" > "$part"; }
    cat "$part" >> "$part.alone"
done < "$part.left"
[ -z "$cause" ] || cat "$part.alone" >> "$log"

# On their own, so that no filter leaves them out.
logged "$planted" < /dev/null > /dev/null 2>&1
cat "$part" >> "$log"
exit "$code"
