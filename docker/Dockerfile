# Open MPI, SSH, torch, Horovod, Ray and hvd_data. docs/docker.md has the arguments for a CUDA image.

# Debian 12, Ubuntu 24.04, or an image that is built on one of them.
ARG BASE_IMAGE=docker.io/library/debian:12.11-slim


FROM ${BASE_IMAGE} AS system

# The server's package makes host keys, which must not stay in any layer.
# libjpeg-turbo-progs brings the library, which Debian and Ubuntu name differently.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates libjpeg-turbo-progs openmpi-bin openssh-client openssh-server python3-venv \
    && rm -rf /etc/ssh/ssh_host_* /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH} PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1


FROM system AS torch

ARG TORCH_VERSION=2.14.1
ARG TORCHVISION_VERSION=0.29.1
# When empty, torch comes from pip's usual index.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu

# The secret is optional. It takes a mirror's settings to pip without leaving them in the image.
COPY docker/requirements.txt /opt/requirements.txt
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf \
    pip install --requirement /opt/requirements.txt \
    && pip install ${TORCH_INDEX_URL:+--index-url "${TORCH_INDEX_URL}"} \
        "torch==${TORCH_VERSION}" "torchvision==${TORCHVISION_VERSION}"


FROM torch AS wheels

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        cmake g++ libjpeg-dev libopenmpi-dev make python3-dev \
    && rm -rf /var/lib/apt/lists/*

COPY LICENSE MANIFEST.in README.md pyproject.toml setup.cfg setup.py /src/
COPY hvd_data /src/hvd_data
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf \
    pip wheel --no-deps --wheel-dir /wheels /src && pip install --no-deps /wheels/*.whl

# NCCL for a CUDA image.
ARG HOROVOD_GPU_OPERATIONS=
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf \
    --mount=type=cache,id=hvd_data-horovod,target=/root/.cache/hvd_data \
    HOROVOD_WITH_MPI=1 hvd-data install-horovod --json > /tmp/horovod.json \
    && cp "$(python -c 'import json; print(json.load(open(0))["wheel"])' < /tmp/horovod.json)" /wheels


FROM torch AS runtime

COPY --from=wheels /wheels /opt/wheels
# With --no-index, the build fails if requirements.txt lacks something.
RUN pip install --no-index /opt/wheels/horovod-*.whl "$(echo /opt/wheels/hvd_data-*.whl)[ray]"

# Ubuntu's images have a user 1000 already. With "*", only a key opens the account.
ARG USER_ID=1000
RUN useradd --create-home --non-unique --uid "${USER_ID}" --password '*' hvd
COPY docker/ssh_config docker/sshd_config /etc/ssh/
COPY train.py /home/hvd/
# A rank that waits in MPI gives way to the loader. mpirun passes this on to the other hosts.
ENV OMPI_MCA_mpi_yield_when_idle=1
USER hvd
WORKDIR /home/hvd
CMD ["horovodrun", "-np", "4", "python", "train.py"]


FROM runtime AS test

USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends gcc libc6-dev zip \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf \
    pip install "$(echo /opt/wheels/hvd_data-*.whl)[test]"
COPY --chown=hvd . /home/hvd/project
USER hvd
WORKDIR /home/hvd/project
# The tests must see the installed package, and not its source.
RUN rm -r hvd_data && ln -s /opt/venv/lib/python3*/site-packages/hvd_data .
ENV HVD_DATA_REQUIRE_LAUNCH=1 HVD_DATA_WITHOUT_EMULATORS=1 HVD_DATA_WITHOUT_NAMESPACES=1
CMD ["pytest"]


# The last stage is what a build without --target gives.
FROM runtime
