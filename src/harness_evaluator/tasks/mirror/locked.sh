#!/bin/sh
# Stands in for uv and Yarn, which fetch from the addresses in a lock file whatever index they are given.
# While one runs, its lock file names the mirror.

name=${0##*/}
real=$(
    IFS=:
    for folder in $PATH; do
        [ "$folder" != "${0%/*}" ] && [ -x "$folder/$name" ] && echo "$folder/$name" && break
    done
)
[ -n "$real" ] || { echo "$name: command not found" >&2 && exit 127; }

rewrite() {
    git -C "$HARNESS_EVALUATOR_REPO" ls-files -z -- "$name.lock" "*/$name.lock" 2>/dev/null |
        (cd "$HARNESS_EVALUATOR_REPO" && xargs -0 sed -E -i -e "$1" --) 2>/dev/null
}

# One may start another, which finds the work done.
[ "$HARNESS_EVALUATOR_REWRITTEN" != "$name" ] || exec "$real" "$@"
export HARNESS_EVALUATOR_REWRITTEN="$name"
trap 'rewrite "s#$HARNESS_EVALUATOR_MIRROR/#https://#g"' EXIT
rewrite "s#https://($HARNESS_EVALUATOR_MIRRORED)/#$HARNESS_EVALUATOR_MIRROR/\\1/#g"
"$real" "$@"
