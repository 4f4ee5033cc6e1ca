#!/bin/sh
# Ends a command on a host. The caller appends a call to end_tree or end_login, and status 0 says that it is gone.
# shellcheck disable=SC2013,SC2086 # Lists of process ids, and the fields of /proc/PID/stat, are meant to be split.

# Process ids, and with a minus those of process groups.
targets=

add_tree() {
    targets="$targets $1"
    for task in /proc/"$1"/task/*; do
        children=
        read -r children <"$task/children"
        for child in $children; do add_tree "$child"; done
    done
}

# end_tree PID: with its session and its descendants. Under OpenSSH it leads a session; under dropbear it does not.
end_tree() {
    targets=-$1
    add_tree "$1"
    # In stat, the name is followed by state, parent, group and session.
    for stat in $(grep -lsE "\) . [0-9]+ [0-9]+ $1 " /proc/[0-9]*/stat); do
        stat=${stat%/stat}
        targets="$targets ${stat#/proc/}"
    done
    end_targets
}

# end_login PORT SECONDS: what this client's connection from that port started within that time.
end_login() {
    read -r uptime _ </proc/uptime
    # Ports are reused, so a daemon from an earlier login may carry the same one.
    earliest_tick=$(((${uptime%.*} - $2) * 100))
    for environ in $(grep -lsF "SSH_CONNECTION=${SSH_CONNECTION%% *} $1 " /proc/[0-9]*/environ); do
        read -r stat <"${environ%environ}stat" || continue
        set -- ${stat##*) }
        if [ "${20}" -ge "$earliest_tick" ] && [ "$3" -gt 1 ]; then
            targets="$targets -$3"
            add_tree "${stat%% *}"
        fi
    done
    [ -n "$targets" ] && end_targets
}

end_targets() {
    kill -TERM $targets
    kill -CONT $targets
    for pause in 0.02 0.08 0.2 0.7; do
        sleep "$pause"
        left=
        for target in $targets; do
            # What runs as another user, as under sudo, takes no signal and still shows in /proc.
            if kill -0 "$target" || [ -d "/proc/$target" ]; then left="$left $target"; fi
        done
        [ -n "$left" ] || return 0
        targets=$left
    done
    refused=
    for target in $targets; do kill -KILL "$target" || [ ! -d "/proc/$target" ] || refused=yes; done
    [ -z "$refused" ]
}
