# docker build -t dask-gpulda:0.3.0-cpu .
# docker build -t dask-gpulda:0.3.0-cu13 --build-arg CUDA=13 .     (or CUDA=12)
#
# CUDA's libraries come as wheels and the node supplies the driver, so both start from Python's image.
FROM python:3.12.12-slim-bookworm AS python

FROM python AS build
ARG CUDA=""
WORKDIR /src
COPY . .
# The CPU image takes the cu13 pins too, so that it can be a client of GPU workers.
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir \
        --constraint "k8s/image/cu${CUDA:-13}.txt" \
        --requirement k8s/image/requirements.in \
        ".[delta,excel,s3${CUDA:+,cu$CUDA}]"

FROM python
COPY --from=build /opt/venv /opt/venv
RUN useradd --uid 10001 --user-group --home-dir /scratch --create-home gpulda

# Everything that is written goes under /scratch, so the root file system can be read-only.
# GKE mounts the node's driver under /usr/local/nvidia, and leaves it to the image to look there.
ENV PATH=/opt/venv/bin:/usr/local/nvidia/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PYTHONUNBUFFERED=1 \
    HOME=/scratch \
    TMPDIR=/scratch \
    CUPY_CACHE_DIR=/scratch/cache/cupy \
    NUMBA_CACHE_DIR=/scratch/cache/numba \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /scratch
ENTRYPOINT ["dask-gpulda"]
CMD ["--help"]
