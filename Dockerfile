FROM python:3.13-slim
COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home ebbtide
USER ebbtide
WORKDIR /home/ebbtide
ENV EBBTIDE_HOME=/home/ebbtide/state
ENTRYPOINT ["ebbtide"]
