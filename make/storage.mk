# The stores' emulators, which the tests and the storage benchmarks start on the loopback address.

.PHONY: emulators test-lowest

test: emulators

# $(call emulator,PROGRAM,ITS FOLDER,INSTALLER,COMMAND)
emulator = @if [ -x $(2)/$(1) ] || command -v $(1) > /dev/null; then :; \
	elif command -v $(3) > /dev/null; then $(4); \
	else echo "Some tests of buckets will be skipped: they need $(1) on the PATH, or $(3) to" \
		"install it." >&2; fi

# Google's has an environment of its own, since it needs an older setuptools.
emulators: ## Install MinIO, Azurite and Google's emulator; needs micromamba and npm
	$(call emulator,minio,.venv-minio/bin,micromamba,micromamba create --quiet --yes \
		--prefix $(abspath .venv-minio) --override-channels --channel conda-forge minio-server)
	$(call emulator,azurite-blob,.venv-azurite/node_modules/.bin,npm,npm install --silent \
		--no-audit --no-fund --prefix .venv-azurite azurite@3)
	$(call emulator,gcp-storage-emulator,.venv-gcs/bin,$(PYTHON),$(PYTHON) -m venv .venv-gcs && \
		.venv-gcs/bin/pip install --quiet gcp-storage-emulator 'setuptools<80')

LOWEST := .venv-lowest

# Each `name>=version` of setup.cfg becomes a pin. Those versions have wheels for Python 3.10 to 3.12.
test-lowest: emulators ## Run the tests but the launches on the lowest declared versions
	$(PYTHON) -m venv $(LOWEST)
	sed -nE 's/^ +([A-Za-z0-9_-]+)(\[.*\])?>=([0-9.]+)$$/\1==\3/p' setup.cfg > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --constraint $(LOWEST)/pins.txt --editable '.[test-lowest]'
	PATH=$(abspath $(LOWEST))/bin:$$PATH $(LOWEST)/bin/pytest -m "not launch" \
		--ignore tests/integrations/test_transformers.py \
		-k "not accelerate.md and not transformers.md" $(ARGS)

STORAGE_PEERS := .venv-storage-peers

.PHONY: bench-storage bench-storage-peers

# With ARGS, `make bench` means some rows of its own table.
bench: $(if $(ARGS),,bench-storage)

# Only a run without ARGS puts its figures into the manual.
bench-storage: setup emulators ## Measure archives, shards and S3; ARGS go to the harness
	$(BIN)/python -m benchmarks.storage $(or $(ARGS),--page docs/storage.md)

# Apart from the other peers, since Streaming needs an older NumPy. LitData gives obstore no leave
# to speak plain HTTP, as the local server does; without obstore it uses boto3.
bench-storage-peers: packages ## Install Streaming and LitData for `make bench-storage`
	$(BIN)/python -m venv --without-pip $(STORAGE_PEERS)
	$(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))" \
		> "$$(echo $(STORAGE_PEERS)/lib/python*/site-packages)/lent.pth"
	$(STORAGE_PEERS)/bin/python -m pip install -q -r benchmarks/storage/peers.txt
	$(STORAGE_PEERS)/bin/python -m pip uninstall -qy obstore
