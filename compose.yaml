# A whole site in one container. ./site holds cameras.yaml and the state, and .env the secrets: see docs/deployment.md.
services:
  emberwatch:
    build:
      context: .
      dockerfile_inline: |
        FROM python:3.12-slim
        COPY pyproject.toml README.md LICENSE data.dvc dvc.yaml params.yaml .dvcignore .gitignore /source/
        COPY .dvc/config .dvc/.gitignore /source/.dvc/
        COPY flows /source/flows
        COPY serving /source/serving
        COPY stages /source/stages
        COPY src /source/src
        RUN pip install --no-cache-dir '/source[serve]' && rm -r /source
    command: [emberwatch, serve, --host, 0.0.0.0, --cameras, /site/cameras.yaml, --state, /site/.emberwatch]
    user: "${SITE_USER:-1000:1000}" # the owner of ./site
    env_file: .env
    environment:
      EMBERWATCH_TOKEN: "${EMBERWATCH_TOKEN:?Set EMBERWATCH_TOKEN in .env}"
      HOME: /tmp
    ports: ["${SITE_ADDRESS:-127.0.0.1}:3000:3000"]
    volumes:
      # A directory, not the file: saving a mask replaces cameras.yaml.
      - {type: bind, source: ./site, target: /site, bind: {create_host_path: false}}
      - /etc/localtime:/etc/localtime:ro # messages give the local time
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/livez')"]
      interval: 30s
      start_period: 60s
