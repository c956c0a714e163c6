# docker build -t blockhost .                                   the starter blocks
# docker build -t blockhost --build-context blocks=my-blocks .  yours, and their requirements.txt
# With --build-arg CONFIG=blockhost.toml, it also builds the environments of that file.

# Any glibc image with `python3` 3.11 or newer and its venv module.
ARG BASE=docker.io/library/python:3.13-slim


# --build-context replaces this stage.
FROM scratch AS blocks
COPY blocks /


FROM ${BASE} AS build
# Comma-separated, from pyproject.toml.
ARG EXTRAS=otel,postgres
ENV PATH=/opt/blockhost/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# With this set, bytecode is tied to its source by a hash. By default it is tied to the file's time,
# which a builder may round, and on a read-only root stale bytecode is compiled at every start.
ENV SOURCE_DATE_EPOCH=315532800
COPY . /source
RUN python3 -m venv /opt/blockhost \
    && pip wheel --no-deps --wheel-dir /wheel /source \
    && pip install --constraint /source/requirements.lock "$(echo /wheel/*.whl)${EXTRAS:+[$EXTRAS]}"

COPY --from=blocks / /blocks
WORKDIR /blocks
# A configuration file in the folder of blocks.
ARG CONFIG=
# If one of its environments names requirements.txt, those packages stay apart from the host's.
# Otherwise they are installed without the lock, so that a block may need another version of a
# shared library. Naming the wheel again keeps that version within what blockhost supports.
RUN if [ -f requirements.txt ] && { [ -z "$CONFIG" ] || python -I -c 'import pathlib, sys, tomllib; \
        config, ours = (pathlib.Path(name).resolve() for name in sys.argv[1:]); \
        data = config.read_bytes(); \
        text = data.decode("utf-16" if b"\0" in data else "utf-8-sig"); \
        tables = tomllib.loads(text).get("environments", {}).values(); \
        sys.exit(ours in [(config.parent / t.get("requirements", "")).resolve() for t in tables]) \
        ' "$CONFIG" requirements.txt; }; then \
        pip install --requirement requirements.txt "$(echo /wheel/*.whl)${EXTRAS:+[$EXTRAS]}"; \
    fi
# uv is needed only in this stage. It is told to trust the base image's authorities, in case the
# package index is a private mirror.
RUN if [ -n "$CONFIG" ]; then \
        pip install --constraint /source/requirements.lock --prefix /uv uv \
        && PATH=$PATH:/uv/bin UV_NO_CACHE=1 UV_SYSTEM_CERTS=1 \
            UV_PYTHON_INSTALL_DIR=/opt/blockhost/pythons \
            blockhost env build --config "$CONFIG" --env-dir /opt/blockhost/environments; \
    fi \
    && chmod -R a+rX /blocks


FROM ${BASE}
# Python's slim images drop the standard library's bytecode; pip has compiled the rest.
# The passwd entry is for libraries that look up the user's name.
RUN python3 -m compileall -q -f --invalidation-mode checked-hash \
        -x '/(tests?|site-packages|idlelib|lib2to3|tkinter|turtledemo)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && echo 'blockhost:x:65532:65532::/nonexistent:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'blockhost:x:65532:' >> /etc/group
COPY --from=build /opt/blockhost /opt/blockhost
COPY --from=build /blocks /blocks

# `serve` refuses this address until it has a token or a client authority.
ENV PATH=/opt/blockhost/bin:$PATH BLOCKHOST_BLOCKS=/blocks BLOCKHOST_LISTEN=0.0.0.0:50051
ARG CONFIG=
ENV BLOCKHOST_CONFIG=${CONFIG:+/blocks/$CONFIG} BLOCKHOST_ENV_DIR=/opt/blockhost/environments
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 50051
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["blockhost", "health"]
# No init process: as process 1 the host handles signals and reaps orphans itself.
ENTRYPOINT ["blockhost"]
CMD ["serve"]
