"""What `hvd-data doctor` looks at, and what it makes of it."""
