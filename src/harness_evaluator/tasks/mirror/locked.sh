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

rewrite() (
    cd "$HARNESS_EVALUATOR_REPO" || exit
    git -c core.quotePath=false ls-files -- "$name.lock" "*/$name.lock" | while IFS= read -r lock; do
        [ ! -f "$lock" ] || { sed -E "$1" < "$lock" > "./$lock.$$" && mv "./$lock.$$" "./$lock"; }
    done
) 2>/dev/null

# One may start another, which finds the work done.
[ "$HARNESS_EVALUATOR_REWRITTEN" != "$name" ] || exec "$real" "$@"
export HARNESS_EVALUATOR_REWRITTEN="$name"
trap 'rewrite "s#$HARNESS_EVALUATOR_MIRROR/#https://#g"' EXIT
rewrite "s#https://($HARNESS_EVALUATOR_MIRRORED)/#$HARNESS_EVALUATOR_MIRROR/\\1/#g"
"$real" "$@"
