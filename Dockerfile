FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -c "import tomllib; \
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > /requirements.txt \
 && pip wheel --no-cache-dir --no-deps --wheel-dir /dist .

FROM python:3.13-slim
ENV PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
RUN groupadd --gid 10001 rootmesh \
 && useradd --uid 10001 --gid rootmesh --home-dir /tmp rootmesh \
 && install -d -o rootmesh -g rootmesh /work
# The libraries have a layer of their own, so that an edit to the source does not install them again.
COPY --from=build /requirements.txt /opt/rootmesh/
RUN pip install --no-cache-dir -r /opt/rootmesh/requirements.txt
COPY --from=build /dist /opt/rootmesh/
RUN pip install --no-cache-dir --no-deps /opt/rootmesh/*.whl

# Compose runs the daemons as the project's owner, who has no home here.
ENV HOME=/tmp
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["rootmesh"]
CMD ["--help"]
