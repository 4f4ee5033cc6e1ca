#!/bin/sh
# Sends files, as three fields each: header, bytes and verdict. Every field ends with the boundary.
# A file's size is never promised, since logs grow and /proc misstates it.

# shellcheck disable=SC2016 # This is code for the shell that find starts.
send_each='
for path; do
    if [ -d "$path" ] || [ -f "$path" ]; then
        attributes=$(stat -L -c "%f %X %Y" "$path") || { failed=1; continue; }
        printf "%s\\000%s\\000%s%s" "$attributes" "$source" "$path" "$boundary"
        if [ -d "$path" ] || cat "$path"; then verdict=whole; else verdict=broken failed=1; fi
        printf "%s%s%s" "$boundary" "$verdict" "$boundary"
    else
        printf "%s: not a regular file or a directory\\n" "$path" >&2
        failed=1
    fi
done
exit "$failed"'

complain() {
    printf '%s\n' "$1" >&2
    status=1
}

# send BOUNDARY RECURSIVE SOURCE...
send() {
    export boundary="$1" failed=0 source
    recursive=$2 status=0
    shift 2
    printf %s "$boundary"
    for name; do
        case $name in /*) source=$name ;; *) source=./$name ;; esac
        if [ ! -e "$name" ]; then
            complain "$name: no such file or directory"
        elif [ ! -d "$source" ]; then
            sh -c "$send_each" sh "$source" || status=1
        elif $recursive; then
            find -L "$source" -exec sh -c "$send_each" sh {} + || status=1
        else
            complain "$name: is a directory; add -r to copy it"
        fi
    done
    printf 'end%s' "$boundary"
    exit "$status"
}
