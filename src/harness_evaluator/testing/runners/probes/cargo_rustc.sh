#!/bin/sh
# Cargo runs no test if one target does not compile. This leaves a placeholder for that target, so that the others run.
$HARNESS_EVALUATOR_RUSTC_WRAPPER "$@"
code=$?
[ "$code" = 1 ] && [ -n "$CARGO_PRIMARY_PACKAGE" ] && [ -z "$HARNESS_EVALUATOR_IN_TEST_BINARY" ] || exit "$code"

is_test= source= previous=
for word; do
    case $previous:$word in
        *:--test | --cfg:test) is_test=yes ;;
        --crate-name:*) crate=$word ;;
        --out-dir:*) folder=$word ;;
        -C:extra-filename=*) hash=${word#*=} ;;
        *.rs) source=${source:-$word} ;;
    esac
    previous=$word
done
[ -n "$is_test" ] || exit "$code"
binary=$folder/$crate$hash
rm -f "$binary"
echo '#!/bin/false' > "$binary" && chmod +x "$binary" && echo "$binary: $source" > "$binary.d"
