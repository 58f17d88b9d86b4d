# Runs one package's test binary. If a test ends the process, it starts it again for the tests that are left.
probes=${0%/*}
events=$(mktemp "$probes/events.XXXXXX") || exit
export GOROOT="$1" HARNESS_EVALUATOR_IN_GO_TEST=1 HARNESS_EVALUATOR_GO_EVENTS="$events"
shift

echo binary > "$events"
"$@"
code=$?
started=0
while ! grep -q '^finished' "$events" && [ "$(grep -c '^started' "$events")" -gt "$started" ]; do
    started=$(grep -c '^started' "$events")
    "$@"
done
printf 'exited\t%s\n' "$code" >> "$events"
exit "$code"
