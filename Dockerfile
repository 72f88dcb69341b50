# Not yet built or run: see docs/operations.md.
FROM python:3.12-slim

COPY . /source
# Set this to PyTorch's index of CPU builds to leave out gigabytes of CUDA.
ARG PIP_EXTRA_INDEX_URL
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[s3]' \
    && useradd --uid 1000 --user-group --create-home --home-dir /data thawline \
    && install --directory --owner thawline /data/.thawline /data/.thawline/models

# A number, because Kubernetes cannot check a name for runAsNonRoot.
USER 1000:1000
WORKDIR /data
# The installed package is read-only to this user, so compiled kernels are kept with the state.
ENV NUMBA_CACHE_DIR=/data/.thawline/kernels
VOLUME /data/.thawline
EXPOSE 50051 8080

ENTRYPOINT ["thawline"]
# It refuses to start until it is given API keys, such as THAWLINE_ADMIN_KEYS.
CMD ["serve", "--host", "0.0.0.0"]
