# The image, and the job on two hosts. docs/docker.md explains both.

IMAGE ?= hvd_data
# The image's user has your number, so that it can read the keys and data that you mount.
USER_ID ?= $(patsubst 0,1000,$(shell id -u))

BUILD_IMAGE = docker/engine.sh build --file docker/Dockerfile --build-arg USER_ID=$(USER_ID) $(BUILD_ARGS)
CORPUS_OPTIONS = $(if $(HVD_DATA_CORPUS),--volume "$(abspath $(HVD_DATA_CORPUS)):/corpus:ro" --env HVD_DATA_CORPUS=/corpus)

.PHONY: docker docker-test two-hosts

docker: ## Build the image; BUILD_ARGS go to the engine
	$(BUILD_IMAGE) --target runtime --tag $(IMAGE) .

docker-test: docker ## Run the main job and the tests in the image; ARGS go to pytest
	docker/engine.sh run $(IMAGE)
	$(BUILD_IMAGE) --target test --tag $(IMAGE)-test .
	docker/engine.sh run $(CORPUS_OPTIONS) $(IMAGE)-test pytest $(ARGS)

docker/keys:
	docker/make-keys.sh $@
	@[ "$$(id -u)" != 0 ] || chown -R $(USER_ID) $@

two-hosts: setup ## Check a job across two network namespaces, over SSH (needs root)
	tests/two_hosts/run.sh
