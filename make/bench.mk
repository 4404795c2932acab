# The speed benchmarks. docs/speed.md has the method. ARGS goes to the harness:
#   make bench ARGS="jpeg cached --seconds 3 --no-peers"

PEERS := .venv-peers
FFCV := ffcv==1.0.2
# Only a whole run redraws the README's chart.
BENCH_OUTPUT := $(if $(ARGS),,--chart docs/speed.svg)

.PHONY: bench bench-peers bench-polling

bench: setup ## Time every pipeline against a stock DataLoader and draw docs/speed.svg
	$(BIN)/python -m benchmarks.speed --json build/speed.json $(BENCH_OUTPUT) $(ARGS)

bench-polling: setup ## Measure what Horovod's idle polling takes from the loader
	$(BIN)/python -m benchmarks.speed.polling $(ARGS)

# The .pth file lends this environment the torch of .venv, which saves several gigabytes.
bench-peers: packages ## Install DALI, FFCV, Grain and TurboLoader for `make bench`
	$(BIN)/python -m venv --without-pip $(PEERS)
	$(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))" \
		> "$$(echo $(PEERS)/lib/python*/site-packages)/lent.pth"
	$(PEERS)/bin/python -m pip install -q -r benchmarks/speed/peers.txt
	@pkg-config --exists opencv4 libturbojpeg || { echo "The other peers are installed. FFCV" \
		"needs: apt-get install pkg-config libopencv-dev libturbojpeg0-dev" >&2; exit 1; }
	$(PEERS)/bin/python -m pip install -q $(FFCV)
