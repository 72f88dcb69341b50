# Not yet built or run: see docs/operations.md.
FROM python:3.12-slim

COPY . /source
# cpu; cuda, to train on a GPU; or none, for an image that only serves.
ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1
RUN case $TORCH in \
      cpu) pip install --no-deps -r /source/torch-cpu.txt && pip install '/source[s3]' ;; \
      cuda) pip install --constraint /source/constraints.txt '/source[s3]' ;; \
      none) pip install '/source/packages/serve[s3]' ;; \
      *) echo "TORCH must be cpu, cuda or none" && false ;; \
    esac \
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
