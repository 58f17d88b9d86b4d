# Runs Maven or Gradle, which is "$@". The tool's own script sources this, and defines `build`.
# The probe in the build finds the run's folder in HARNESS_EVALUATOR_BUILD, and leaves there:
#   reports/    a folder of JUnit files for each set of tests
#   uncompiled  the test sources in which the compiler found errors; empty if other sources have them
#   failed      if the build would have failed, had the probe not kept it going
here=${0%/*}
run=$(mktemp -d "$here/runs/XXXXXX") || exit
export HARNESS_EVALUATOR_BUILD="$run"

build "$@"
status=$?

# One test class that does not compile would take all of its module along. So build again without it, and then
# without those that need it.
for _ in 1 2 3; do
    [ -s "$run/uncompiled" ] || break
    sort -u "$run/uncompiled" | tee -a "$run/broken" | while read -r source; do mv "$source" "$source.broken"; done
    rm -rf "$run/uncompiled" "$run/reports"
    echo "Building again, without the tests that do not compile." >&2
    build "$@"
done
[ ! -e "$run/broken" ] || while read -r source; do mv "$source.broken" "$source"; done < "$run/broken"

[ "$status" = 0 ] && [ -e "$run/failed" ] && exit 1
exit "$status"
