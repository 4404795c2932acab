# The compiled core: in place, in a wheel, and under the sanitizers.

NATIVE := hvd_data/native
NATIVE_SOURCES := $(shell find $(NATIVE)/src -name '*.cpp')
NATIVE_HEADERS := $(shell find $(NATIVE)/src -name '*.h')

.PHONY: native wheel fuzz

native: $(NATIVE)/libcore.abi3.so ## Rebuild the compiled core in place

# Everything works without the core, so a failed build only warns. On a fresh clone, installing the
# packages has built it since make looked: hence the second look.
$(NATIVE)/libcore.abi3.so: $(NATIVE_SOURCES) $(NATIVE_HEADERS) setup.py | packages
	@test -z "$$(find $^ -newer $@ 2>&1)" || { \
		rm -rf $(NATIVE)/*.so build/lib.*; \
		$(BIN)/python setup.py --quiet build_ext --inplace; }

# The wheel redistributes this machine's libjpeg-turbo, so it carries that build's licence.
JPEG_LICENCE ?= $(firstword $(wildcard /usr/share/doc/libjpeg*turbo*/copyright \
	/usr/share/licenses/libjpeg-turbo/LICENSE.md))

wheel: | packages ## Build dist/*.whl, which carries its own libjpeg-turbo
	rm -rf build/wheel
	$(BIN)/python -m pip install --quiet auditwheel patchelf
	@cp "$(JPEG_LICENCE)" $(NATIVE)/NOTICE.libjpeg-turbo || { echo "No licence of libjpeg-turbo" \
		"was found: apt-get install libjpeg-dev, or name the file in JPEG_LICENCE" >&2; exit 1; }
	trap 'rm $(NATIVE)/NOTICE.libjpeg-turbo' EXIT; $(BIN)/python -m build --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir build/wheel/repaired build/wheel/*.whl
	@for part in native/libcore .libs/libjpeg; do \
		$(BIN)/python -m zipfile --list build/wheel/repaired/*.whl | grep -q "$$part.*\.so" \
		|| { echo "The wheel lacks $$part: apt-get install g++ libjpeg-dev" >&2; exit 1; }; done
	mkdir -p dist
	cp build/wheel/repaired/*.whl dist/

FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 300
FUZZ_FLAGS := -std=c++17 -O1 -g -ffp-contract=off -DHVD_FUZZING -I$(NATIVE)/src \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(NATIVE_SOURCES:$(NATIVE)/%.cpp=build/fuzz/%.o)

fuzz: build/fuzz/fuzz | packages ## Fuzz the core under ASan and UBSan; needs clang and libjpeg-turbo
	$(BIN)/python -m tests.native.fuzz_seeds build/fuzz/inputs
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/ \
		-verbosity=0 -print_final_stats=1 build/fuzz/inputs

build/fuzz/fuzz: tests/native/fuzz.cpp tests/native/fuzz_programs.h $(FUZZ_OBJECTS)
	$(FUZZ_CXX) $(FUZZ_FLAGS) $(filter-out %.h,$^) -ljpeg -o $@

build/fuzz/%.o: $(NATIVE)/%.cpp $(NATIVE_HEADERS)
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -c $< -o $@
