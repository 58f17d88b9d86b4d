#!/bin/sh
# Has rustdoc log its tests. It may start several harnesses, and each would empty a file, so the log is a pipe.
case "$HARNESS_EVALUATOR_IN_TEST_BINARY $* " in
    1*) exec "$HARNESS_EVALUATOR_RUSTDOC" "$@" ;;
    *" --test "*) ;;
    *) exec "$HARNESS_EVALUATOR_RUSTDOC" "$@" ;;
esac
probes=${0%/*}
export HARNESS_EVALUATOR_IN_TEST_BINARY=1
"$probes/cargo_plant.sh" out
log=$(mktemp "$probes/log.XXXXXX") || exit
echo "target rustdoc" > "$log"
{
    { "$HARNESS_EVALUATOR_RUSTDOC" "$@" --test-args --logfile=/dev/fd/9 9>&1 >&8; echo $? > "$probes/code.$$"; } |
        cat >> "$log"
} 8>&1
read -r code < "$probes/code.$$"
exit "$code"
