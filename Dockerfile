FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir "/src[apprise,code,postgres,temporal]" -c /src/.ci/constraints.txt \
    && rm -r /src \
    && useradd --create-home trunkline
USER trunkline
WORKDIR /home/trunkline
# The sample company and its skills. Mount your own registry.yaml over this one.
RUN trunkline init
ENV LOG_FORMAT=json
EXPOSE 8100
CMD ["trunkline", "serve", "--http", "8100", "--host", "0.0.0.0"]
