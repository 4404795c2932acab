#!/bin/sh
# Installs this checkout, and chooses which build of torch comes with it.
#
#   install.sh PYTHON REQUIREMENT CPU_TORCH_INDEX
set -eu
python=$1 requirement=$2 cpu_index=$3

pip() { "$python" -m pip --disable-pip-version-check "$@"; }
say() { echo "==> $*"; }
installed_torch() { pip list --format freeze | grep '^torch==' || true; }
index_settings() { pip config list | grep -E "\.((extra-)?index-url|no-index|find-links)='[^']"; }

torch=$(installed_torch)
if [ -n "$torch" ]; then
    say "Keeping the torch that is installed ($torch)."
elif [ -z "$cpu_index" ]; then
    say "CPU_TORCH_INDEX is empty, so torch comes from pip's usual index."
elif index_settings > /dev/null; then
    say "pip has index settings of its own, so torch comes from where they point."
elif nvidia-smi --list-gpus > /dev/null 2>&1; then
    say "This machine has a GPU, so torch comes from pip's usual index: over 5 GB, with CUDA."
else
    say "This machine has no NVIDIA GPU. Looking for torch's CPU build at $cpu_index"
    # The first command gives up within seconds. What torch needs comes from the usual index.
    if pip index versions --retries 0 --timeout 5 --index-url "$cpu_index" torch > /dev/null 2>&1 &&
        pip install --no-deps --index-url "$cpu_index" torch torchvision; then
        torch=$(installed_torch)
    else
        say "It cannot be had from there, so torch comes from pip's usual index." \
            "That build runs on the CPU too, but takes over 5 GB."
    fi
fi

say "Installing hvd_data and what it needs ($requirement), and compiling its core."
# Unless torch is named, pip may replace it to suit the newest torchvision or Lightning.
pip install --editable "$requirement" ${torch:+"$torch"}
