#!/bin/sh
# Puts the planted tests `in` the source for the compiler, and takes them `out` before anything else can read it.
probes=${0%/*}
while read -r number path; do
    planted=$probes/planted/$number
    if cmp -s "$planted" "$path"; then
        [ "$1" = in ] || cat "$planted.before" > "$path"
    elif [ "$1" = in ] && [ -f "$path" ]; then
        cat "$path" > "$planted.before" && cat "$planted" > "$path"
    fi
done < "$probes/planted/index"
