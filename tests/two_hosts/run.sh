#!/usr/bin/env bash
# Runs job.py across two hosts over SSH, once with MPI and once with Gloo: `make two-hosts`.
#
# A host is a set of namespaces with its own name, processes and /dev/shm. The two are joined by
# one cable and by nothing else. They see the same files, as hosts with a shared file system do.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
docker=$here/../../docker

refuse() {
    echo "two-hosts: $1" >&2
    exit 2
}

((EUID == 0)) || refuse "only root can make network namespaces: sudo make two-hosts"
for program in ip unshare mpirun ssh /usr/sbin/sshd; do
    command -v "$program" > /dev/null ||
        refuse "$program is missing: apt install iproute2 openmpi-bin openssh-server"
done

scratch=$(mktemp -d)
network=hvd_data-$$
declare -A address=([first]=10.213.0.1 [second]=10.213.0.2)

clean_up() {
    # Each job is an unshare, which takes all of its host's processes with it.
    {
        jobs -p | xargs --no-run-if-empty kill -KILL || true
        wait
    } 2> /dev/null
    for host in first second; do
        ip netns delete "$network-$host" 2> /dev/null || true
    done
    rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

make_network() {
    ip netns add "$network-first"
    ip netns add "$network-second"
    ip -n "$network-first" link add eth0 type veth peer name eth0 netns "$network-second"
    echo "127.0.0.1 localhost" > "$scratch/hosts"
    echo "hosts: files" > "$scratch/nsswitch.conf"
    for host in first second; do
        ip -n "$network-$host" address add "${address[$host]}/30" dev eth0
        ip -n "$network-$host" link set eth0 up
        ip -n "$network-$host" link set lo up
        echo "${address[$host]} $host" >> "$scratch/hosts"
    done
}

# The image's own SSH settings, with keys that last as long as this script.
make_ssh_settings() {
    "$docker/make-keys.sh" "$scratch/keys"
    sed "s|/keys|$scratch/keys|" "$docker/ssh_config" > "$scratch/ssh_config"
    sed "s|/keys|$scratch/keys|; /^SetEnv/d" "$docker/sshd_config" > "$scratch/sshd_config"
    echo "SetEnv \"PATH=$PATH\"" >> "$scratch/sshd_config"
}

# In the background, so that the traps can run while it does.
start_on() {
    # shellcheck disable=SC2016
    ip netns exec "$network-$1" unshare --uts --ipc --mount --pid --mount-proc --kill-child \
        bash -ec '
            hostname "$1"
            mount --bind "$0/hosts" /etc/hosts
            mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf
            mount --bind "$0/ssh_config" /etc/ssh/ssh_config
            mount --types tmpfs tmpfs /dev/shm
            mount --types tmpfs tmpfs /run
            mkdir /run/sshd
            "${@:2}" &
            wait $!
        ' "$scratch" "$@" &
}

make_network
make_ssh_settings
python "$here/job.py" prepare "$scratch/images"

start_on second /usr/sbin/sshd -D -e -o LogLevel=ERROR -f "$scratch/sshd_config"
start_on first ssh -o ConnectionAttempts=30 second true
wait $!

for controller in mpi gloo; do
    echo "Four ranks on two hosts, over $controller"
    start_on first timeout 600 horovodrun -np 4 -H first:2,second:2 "--$controller" \
        --disable-cache --start-timeout 180 python "$here/job.py" check "$scratch/images"
    wait $!
done
