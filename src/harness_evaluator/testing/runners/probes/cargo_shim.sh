# Starts `cargo test` with wrappers around the compiler, the test binaries and rustdoc. $real is the real `cargo`.
probes=${0%/*}/../cargo
subcommand=
for word; do
    case $subcommand:$word in
        :test | :t | :nextest | nextest:run | nextest:r) subcommand=$word ;;
        :[+-]* | :*=* | :*.toml | :always | :never | :auto) ;; # a toolchain, options, and their values
        :* | nextest:* | *:--no-run) subcommand=other ;;
    esac
done
case $HARNESS_EVALUATOR_IN_CARGO_TEST$subcommand in
    test | t | run | r) ;;
    *) exec "$real" "$@" ;;
esac

for word; do
    shift
    case $word in
        --no-fail-fast | --fail-fast) ;;
        "$subcommand") set -- "$@" "$word" --no-fail-fast && subcommand=--no-fail-fast ;;
        *) set -- "$@" "$word" ;;
    esac
done

# A runner is set for one platform. The command may name another than the host's.
host=$("$real" -vV | sed -n 's/^host: //p')
target=$(echo "$*" | sed -n 's/.*--target[ =]\([a-z0-9_-]*-linux-[a-z]*\).*/\1/p')
runner=CARGO_TARGET_$(echo "${target:-$host}" | tr a-z.- A-Z__)_RUNNER
eval "own_runner=\$$runner"
export HARNESS_EVALUATOR_IN_CARGO_TEST=1 HARNESS_EVALUATOR_RUSTC_WRAPPER="$RUSTC_WRAPPER"
export HARNESS_EVALUATOR_RUSTDOC="${RUSTDOC:-rustdoc}" HARNESS_EVALUATOR_RUNNER="$own_runner"
export RUSTC_WRAPPER="$probes/cargo_rustc.sh" RUSTDOC="$probes/cargo_rustdoc.sh" "$runner=$probes/cargo_runner.sh"

"$probes/cargo_plant.sh" in
"$real" "$@"
code=$?
"$probes/cargo_plant.sh" out
exit "$code"
