# The speed benchmarks. docs/speed.md has the method. ARGS goes to the harness:
#   make bench ARGS="jpeg cached --seconds 2 --no-peers"
# Only a run without ARGS puts its figures into the manual.

PEERS ?= $(or $(HVD_DATA_PEERS),.venv-peers)
FFCV := ffcv==1.0.2
SPEED_JSON := build/speed$(if $(ARGS),-rows).json

.PHONY: bench bench-speed bench-census bench-cheap bench-polling bench-peers

# storage.mk adds bench-storage.
bench: bench-speed ## Run bench-speed and bench-storage

bench-speed: setup ## Time every pipeline against a stock DataLoader, and others
	HVD_DATA_PEERS=$(PEERS) $(BIN)/python -m benchmarks.speed --json $(SPEED_JSON) $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.speed.publish $(SPEED_JSON))

bench-census: setup ## Measure the gain of each set-up in docs/set-ups.md
	$(BIN)/python -m benchmarks.census $(or $(ARGS),--page docs/set-ups.md)

bench-cheap: setup ## Compare the CPU that cheap samples cost with a DataLoader's
	$(BIN)/python -m benchmarks.cheap $(ARGS)

bench-polling: setup ## Measure what Horovod's idle polling takes from the loader
	$(BIN)/python -m benchmarks.speed.polling $(or $(ARGS),--page docs/speed.md)

# The .pth file lends this environment the torch of .venv, which saves several gigabytes.
bench-peers: packages ## Install DALI, FFCV, Grain and TurboLoader for `make bench`
	$(BIN)/python -m venv --without-pip $(PEERS)
	$(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))" \
		> "$$(echo $(PEERS)/lib/python*/site-packages)/lent.pth"
	$(PEERS)/bin/python -m pip install -q -r benchmarks/speed/peers.txt
	@pkg-config --exists opencv4 libturbojpeg || { echo "The other peers are installed. FFCV" \
		"needs: apt-get install pkg-config libopencv-dev libturbojpeg0-dev" >&2; exit 1; }
	$(PEERS)/bin/python -m pip install -q $(FFCV)
