# Sourced by the other scripts: moves to the checkout, installs uv there if it is missing, and defines `sync`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

UV_VERSION=0.13.15
if [ ! -x .tools/uv/bin/uv ]; then
  echo "Installing uv $UV_VERSION into .tools/uv" >&2
  # --target needs no venv module, which Debian and Ubuntu package separately.
  if python3 -m pip --version >/dev/null 2>&1; then
    python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
      --target .tools/uv "uv==$UV_VERSION" >&2
  else
    python3 -m venv .tools/uv
    .tools/uv/bin/pip install --quiet --disable-pip-version-check "uv==$UV_VERSION" >&2
  fi
fi
# Duly starts many processes, and without cached bytecode each of them compiles all that it imports.
unset PYTHONDONTWRITEBYTECODE
export PATH="$PWD/.venv/bin:$PWD/.tools/uv/bin:$PATH"

# --inexact leaves in place what another script installed.
sync() { uv sync --quiet --frozen --inexact "$@"; }
