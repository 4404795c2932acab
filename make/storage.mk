# MinIO, the S3 server that the tests and the storage benchmarks start on the loopback address.

MINIO_HOME := .venv-minio

.PHONY: minio

test: minio

minio: ## Install MinIO from conda-forge, for the tests of buckets; needs micromamba
	@if [ -x $(MINIO_HOME)/bin/minio ] || command -v minio > /dev/null; then :; \
	elif command -v micromamba > /dev/null; then \
		micromamba create --quiet --yes --prefix $(abspath $(MINIO_HOME)) \
			--override-channels --channel conda-forge minio-server; \
	else echo "The tests of buckets will be skipped: they need minio on the PATH, or" \
		"micromamba to install it." >&2; fi

STORAGE_PEERS := .venv-storage-peers

.PHONY: bench-storage bench-storage-peers

# With ARGS, `make bench` means some rows of its own table.
bench: $(if $(ARGS),,bench-storage)

bench-storage: setup minio ## Measure archives, shards and S3; ARGS go to the harness
	$(BIN)/python -m benchmarks.storage --json build/storage.json $(ARGS)

# Apart from the other peers, since Streaming needs an older NumPy. LitData gives obstore no leave
# to speak plain HTTP, as the local server does; without obstore it uses boto3.
bench-storage-peers: packages ## Install Streaming and LitData for `make bench-storage`
	$(BIN)/python -m venv --without-pip $(STORAGE_PEERS)
	$(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))" \
		> "$$(echo $(STORAGE_PEERS)/lib/python*/site-packages)/lent.pth"
	$(STORAGE_PEERS)/bin/python -m pip install -q -r benchmarks/storage/peers.txt
	$(STORAGE_PEERS)/bin/python -m pip uninstall -qy obstore
