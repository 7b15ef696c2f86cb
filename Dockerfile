FROM python:3.13-slim
COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home --uid 10001 ebbtide
USER 10001
WORKDIR /home/ebbtide
ENV EBBTIDE_HOME=/home/ebbtide/state
# A volume that is mounted here takes this folder's owner.
RUN mkdir -m 700 $EBBTIDE_HOME
ENTRYPOINT ["ebbtide"]
