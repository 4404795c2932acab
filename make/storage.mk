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
