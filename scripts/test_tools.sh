#!/bin/sh
# What the tests need beside the Python packages: a browser, nginx, an S3 server, Python 3.10, actionlint
# and NVIDIA's bindings.
set -e
bin=.venv/bin
has() { command -v "$1" >/dev/null 2>&1; }

has_browser() { has chromium-headless-shell || has chromium || has chromium-browser; }

missing=
has nginx || missing="$missing nginx-light"
has cc || missing="$missing gcc"
if [ "$(id -u)" = 0 ] && has apt-get && { [ -n "$missing" ] || ! has chromium-headless-shell; }; then
  apt-get -qq update || true
  # The browser tests take half as long in the headless shell, which not every distribution has.
  if apt-cache show chromium-headless-shell >/dev/null 2>&1; then
    missing="$missing chromium-headless-shell"
  else
    has_browser || missing="$missing chromium"
  fi
  DEBIAN_FRONTEND=noninteractive apt-get -qq install -y $missing >/dev/null
fi
has_browser || $bin/playwright install chromium

if has micromamba; then
  has weed || [ -d .tools/seaweedfs ] || micromamba create -q -y -p "$PWD/.tools/seaweedfs" -c conda-forge seaweedfs
  has actionlint || [ -d .tools/actionlint ] || micromamba create -q -y -p "$PWD/.tools/actionlint" -c conda-forge actionlint
  python3.10 -V >/dev/null 2>&1 || [ -d .tools/python3.10 ] ||
    micromamba create -q -y -p "$PWD/.tools/python3.10" -c conda-forge python=3.10
elif ! has weed; then
  $bin/pip install -q -c constraints.txt 'moto[server]'
fi

if [ "$(uname -sm)" = "Linux x86_64" ]; then
  for version in 10.3.0 10.16.1.11 11.4.0.106; do
    folder=.tools/tensorrt/$(echo $version | cut -d. -f1,2)
    [ -d "$folder" ] || $bin/pip install -q --no-deps --target "$folder" tensorrt-cu12-bindings==$version ||
      echo "TensorRT $version has no bindings for this Python, so its check is skipped."
  done
fi
