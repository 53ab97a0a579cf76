#!/bin/bash
# Usage: install.sh ARCHIVE STAMP REQUIREMENT...
# Builds ~/date-tf/venv. Safe to repeat; exits 75 rather than change the code under a job.
set -euo pipefail
exec >&2  # the caller shows standard error when this fails

archive=$(realpath "$1")
stamp=$2
shift 2
cd "$(dirname "$0")/.."

# The agent takes this lock too. So does an earlier copy of this script that lost its connection.
exec 9>control.lock
flock 9

if [[ -f installed && $(<installed) == "$stamp" ]]; then
  exit 0
fi
if [[ -f current/lock && ! -f current/exit ]] && ! flock --nonblock current/lock true; then
  exit 75
fi

rm -rf installed src venv
tar -xmzf "$archive" src

# 3.12 is the newest Python with both TPU builds. The image's may be older, so uv brings its own.
if [[ ! -x uv/bin/uv ]]; then
  python3 -m pip install --quiet --upgrade --target uv uv
fi
uv/bin/uv venv --python 3.12 venv

# `tensorflow` and `tensorflow-tpu` own the same files. A marker that is never true drops the first
# from every package's requirements, and the rest are still resolved together.
echo 'tensorflow; sys_platform == "never"' >overrides.txt
uv/bin/uv pip install --python venv/bin/python --override overrides.txt \
  --find-links https://storage.googleapis.com/libtpu-tf-releases/index.html "$@"

# The image's /lib/libtpu.so belongs to the image's TensorFlow, not to this one.
library=$(venv/bin/python -c 'import libtpu; print(libtpu.get_library_path())')
ln -sfn "$library" libtpu.so

echo "$stamp" >installed
