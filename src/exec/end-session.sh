#!/bin/sh
# Ends what this client's connection from port $1 started within the last $2 seconds. Fails if there is nothing.
# shellcheck disable=SC2013,SC2086 # Process ids and the fields of /proc/PID/stat are meant to be split.

read -r uptime _ </proc/uptime
# Ports are reused, so a daemon from an earlier login may carry the same one.
earliest_tick=$(((${uptime%.*} - $2) * 100))
groups=
for environ in $(grep -lsF "SSH_CONNECTION=${SSH_CONNECTION%% *} $1 " /proc/[0-9]*/environ); do
    read -r stat <"${environ%environ}stat" || continue
    set -- ${stat##*) }
    [ "${20}" -ge "$earliest_tick" ] && [ "$3" -gt 1 ] && groups="$groups -$3"
done
[ -n "$groups" ] || exit 1

kill -TERM $groups
kill -CONT $groups
for pause in 0.02 0.08 0.2 0.7; do
    sleep "$pause"
    left=
    for group in $groups; do kill -0 "$group" && left="$left $group"; done
    [ -n "$left" ] || exit 0
done
kill -KILL $left
exit 0
