#!/bin/sh
# Ends process $1 with its session and its descendants. Under OpenSSH it leads a session; under dropbear it does not.
# shellcheck disable=SC2013,SC2086 # Lists of process ids are meant to be split.

add_tree() {
    targets="$targets $1"
    for task in /proc/"$1"/task/*; do
        children=
        read -r children <"$task/children"
        for child in $children; do add_tree "$child"; done
    done
}

targets=-$1
add_tree "$1"
# In stat, the name is followed by state, parent, group and session.
for stat in $(grep -lsE "\) . [0-9]+ [0-9]+ $1 " /proc/[0-9]*/stat); do
    stat=${stat%/stat}
    targets="$targets ${stat#/proc/}"
done
kill -TERM $targets
kill -CONT $targets
for pause in 0.02 0.08 0.2 0.7; do
    sleep "$pause"
    left=
    for target in $targets; do kill -0 "$target" && left="$left $target"; done
    [ -n "$left" ] || exit 0
    targets=$left
done
kill -KILL $targets
exit 0
