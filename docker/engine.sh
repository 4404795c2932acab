#!/usr/bin/env bash
# Builds or runs an image with docker, podman or buildah: $ENGINE, or else the first that works.
#
#   engine.sh build OPTION... CONTEXT
#   engine.sh run [--env NAME=VALUE | --volume MOUNT]... IMAGE [COMMAND...]
set -euo pipefail

find_engine() {
    # `info` fails for a docker client that has no engine behind it.
    for engine in docker podman buildah; do
        if "$engine" info > /dev/null 2>&1; then
            echo "$engine"
            return
        fi
    done
    echo "None of docker, podman and buildah works here: install one, or start Docker." >&2
    return 1
}

run_with_buildah() {
    local options=()
    while [[ $1 == --* ]]; do
        options+=("$1" "$2")
        shift 2
    done
    container=$(buildah from --pull-never --shm-size 2g "$1")
    trap 'buildah rm "$container" > /dev/null' EXIT
    shift
    local command=("$@")
    if ((${#command[@]} == 0)); then
        # Unlike the others, buildah does not fall back on the image's own command.
        mapfile -t command < <(
            buildah inspect --format '{{range .OCIv1.Config.Cmd}}{{println .}}{{end}}' "$container" |
                grep .
        )
    fi
    buildah run "${options[@]}" "$container" -- "${command[@]}"
}

engine=${ENGINE:-$(find_engine)}
action=${1:-}
shift || true
case $action:$engine in
    build:buildah) exec buildah build --layers "$@" ;;
    build:*) exec "$engine" build "$@" ;;
    run:buildah) run_with_buildah "$@" ;;
    run:*) exec "$engine" run --rm --init --pull never --shm-size 2g "$@" ;;
    *) echo "usage: engine.sh build|run ..." >&2 && exit 2 ;;
esac
