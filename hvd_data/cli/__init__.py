"""The `hvd-data` command. No module here imports torch until its command runs."""
