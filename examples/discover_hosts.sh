#!/bin/sh
# Horovod runs this every second, and takes each line as host:slots.
# These two names are one machine, which Horovod treats as two hosts.
cat "${HOSTS_FILE:-hosts.txt}" 2>/dev/null || printf 'localhost:2\n127.0.0.1:1\n'
