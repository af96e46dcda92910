# Build from the repository's root: docker build -f docker/Dockerfile -t drlinfluids .
# The base must be of Debian's family. It needs no Python.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS base
# The versions are the base's own.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*

# Debian has no Python 3.14, so it comes from conda-forge, as OpenFOAM does.
FROM base AS python
COPY .python-version docker/install_python.py /tmp/
# hadolint ignore=DL3008,DL3013
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && python3 -m venv /tmp/bootstrap \
    && /tmp/bootstrap/bin/pip install --no-cache-dir py-rattler \
    && /tmp/bootstrap/bin/python /tmp/install_python.py "$(cat /tmp/.python-version)" /opt/python \
    && rm -rf /var/lib/apt/lists/*

FROM base
COPY --from=python /opt/python /opt/python
COPY . /tmp/source

# pip prefers the CPU build of torch from this index. If it is unreachable, the default index has a CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/python/bin:${PATH}
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --retries 1 --extra-index-url "${TORCH_INDEX}" torch \
    && pip install --no-cache-dir "/tmp/source[cluster]" \
    && DRLINFLUIDS_CACHE=/opt/drlinfluids drlinfluids doctor \
    && rm -rf /tmp/source /opt/drlinfluids/entries /opt/drlinfluids/*.lock \
    && useradd --create-home --uid 1000 flow \
    && install --directory --owner flow /work

# OpenFOAM is found on the PATH, so the image can be read-only and run as any user. All else goes to /work.
ENV PATH=${PATH}:/opt/drlinfluids/openfoam-2412/bin \
    DRLINFLUIDS_CACHE=/work/.cache \
    MPLCONFIGDIR=/work/.cache/matplotlib
USER 1000
WORKDIR /work
ENTRYPOINT ["drlinfluids"]
CMD ["train", "cylinder"]
