#!/bin/sh
# Receives files. The sender calls these functions, a line at a time.
# Any failure must exit, or the rest of a file would be read as commands.

mask=$(umask)
# Hosts may share the directory.
writer=$(uname -n).$$
partial=
trap '[ -z "$partial" ] || rm -f "$partial"' EXIT
trap 'exit 1' HUP INT PIPE TERM

fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

# destination PATH MUST_BE_DIRECTORY
destination() {
    [ -n "$1" ] || fail "the destination is empty"
    case $1 in /*) dest=$1 ;; *) dest=./$1 ;; esac
    if [ -d "$dest" ]; then into=yes; elif $2; then fail "$1: not a directory"; else into=; fi
}

# top NAME: what follows belongs to the source with this name.
top() {
    root=$dest${into:+/$1}
}

# folder INNER_PATH MODE
folder() {
    path=$root$1
    [ -d "$path" ] && return
    # A host that shares the directory may make it first.
    said=$(mkdir -m "$(printf %o $(($2 & ~mask | 0700)))" "$path" 2>&1) || [ -d "$path" ] || fail "$said"
}

# receive INNER_PATH MODE SIZE TOKEN, followed by the file's bytes.
receive() {
    path=$root$1
    if [ -L "$path" ]; then path=$(readlink -f "$path") || fail "$root$1: a symlink to nowhere"; fi
    [ -d "${path%/*}/" ] || fail "${path%/*}: no such directory"
    partial=${path%/*}/.shakedown-$4.$writer
    if [ -f "$path" ]; then
        [ -w "$path" ] || fail "$path: permission denied"
        # The new file takes the old one's mode, owner and labels. BusyBox can copy those only with the data.
        cp -a --attributes-only "$path" "$partial" 2>/dev/null || cp -p "$path" "$partial" || exit 1
        mode=
    elif [ -e "$path" ]; then
        fail "$path: not a regular file"
    else
        mode=$(printf %o $(($2 & ~mask)))
    fi
    umask 077
    dd of="$partial" bs=1M count="$3" iflag=fullblock,count_bytes status=none || fail "$path: cannot be written"
}

# stamp PATH MODE ACCESSED MODIFIED SET_UID SET_GID, where the last two are ids or dashes.
# A set-id bit is kept only if the copy has the same owner, or it would grant someone else's rights.
stamp() {
    bits=$2
    if [ "$5" != - ] && [ "$5" = "$(stat -L -c %u "$1")" ]; then bits=$(printf 0%o $((bits | 04000))); fi
    if [ "$6" != - ] && [ "$6" = "$(stat -L -c %g "$1")" ]; then bits=$(printf 0%o $((bits | 02000))); fi
    { chmod "${bits#0}" "$1" && touch -d "@$4" "$1" && touch -a -d "@$3" "$1"; } || exit 1
}

# keep [MODE ACCESSED MODIFIED SET_UID SET_GID]: the whole file has arrived.
keep() {
    if [ $# -gt 0 ]; then stamp "$partial" "$@"; elif [ -n "$mode" ]; then chmod "$mode" "$partial" || exit 1; fi
    mv -f "$partial" "$path" || exit 1
    partial=
}
