#!/bin/sh
# Makes the SSH keys of one job in a new folder, which every host mounts at /keys.
set -eu
folder=${1:?usage: make-keys.sh NEW_FOLDER}

mkdir -m 700 "$folder"
for key in host user; do
    ssh-keygen -q -t ed25519 -N '' -C "hvd_data $key key" -f "$folder/$key"
done
echo "job $(cat "$folder/host.pub")" > "$folder/known_hosts"
