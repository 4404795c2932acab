# The compiled core: in place, in a wheel, and under the sanitizers.

NATIVE := hvd_data/fast/native
NATIVE_SOURCES := $(wildcard $(NATIVE)/*.cpp)
NATIVE_HEADERS := $(wildcard $(NATIVE)/*.h)

.PHONY: native wheel fuzz

native: $(NATIVE)/core.abi3.so ## Rebuild the compiled core in place

# A failed build is not an error, since everything works without the core; a stale one would be.
$(NATIVE)/core.abi3.so: $(NATIVE_SOURCES) $(NATIVE_HEADERS) setup.py | packages
	@test -z "$$(find $^ -newer $@ 2>&1)" || { rm -f $@; $(BIN)/python setup.py --quiet build_ext --inplace --force; }

wheel: | packages ## Build dist/*.whl, which carries its own libjpeg-turbo
	rm -rf build/wheel
	$(BIN)/python -m pip install --quiet auditwheel patchelf
	$(BIN)/python -m build --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir build/wheel/repaired build/wheel/*.whl
	@$(BIN)/python -m zipfile --list build/wheel/repaired/*.whl | grep -q '\.libs/libjpeg' \
		|| { echo "No libjpeg-turbo in the wheel: apt-get install libjpeg-dev" >&2; exit 1; }
	mkdir -p dist
	cp build/wheel/repaired/*.whl dist/

FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 300
FUZZ_FLAGS := -std=c++17 -O1 -g -ffp-contract=off -DHVD_FUZZING -DHVD_LIBJPEG \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(NATIVE_SOURCES:$(NATIVE)/%.cpp=build/fuzz/%.o)

fuzz: build/fuzz/fuzz | packages ## Fuzz the core under ASan and UBSan; needs clang and libjpeg-turbo
	$(BIN)/python -m tests.fast.fuzz_seeds build/fuzz/inputs
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/ \
		-verbosity=0 -print_final_stats=1 build/fuzz/inputs

build/fuzz/fuzz: tests/fast/fuzz.cpp $(FUZZ_OBJECTS)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -I$(NATIVE) $^ -ljpeg -o $@

build/fuzz/%.o: $(NATIVE)/%.cpp $(NATIVE_HEADERS)
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -c $< -o $@
