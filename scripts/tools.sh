# Shared by the other scripts: they run from the top of the checkout, and install what they lack.
# shellcheck shell=bash

set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=${PTYHOST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/ptyhost-tools}
PATH=$PATH:/usr/sbin:/sbin

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need COMMAND[:PACKAGE]...: installs the Debian packages of the commands, or files, that are missing.
need() {
    local wanted missing=()
    for wanted; do
        command -v "${wanted%%:*}" >/dev/null || [ -f "${wanted%%:*}" ] || missing+=("${wanted##*:}")
    done
    [ ${#missing[@]} = 0 ] && return
    if ! command -v apt-get >/dev/null; then
        echo "install these first: ${missing[*]}" >&2
        return 1
    fi
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# need_crate NAME: puts a program from crates.io on PATH.
need_crate() {
    PATH=$tools/cargo/bin:$PATH
    command -v "$1" >/dev/null || cargo install --locked --root "$tools/cargo" "$1"
}

# need_conda FOLDER PACKAGE...: puts packages from conda-forge first on PATH.
need_conda() {
    local prefix=$tools/$1
    shift
    if [ ! -d "$prefix/bin" ]; then
        command -v micromamba >/dev/null || { echo "install micromamba first, for $*" >&2 && return 1; }
        micromamba create --yes --prefix "$prefix" --channel conda-forge "$@"
    fi
    PATH=$prefix/bin:$PATH
}

# build_static ARCH PACKAGE...: builds for Linux with no shared libraries, and prints the folder of the binaries.
build_static() (
    target=$1-unknown-linux-gnu
    if [ "$1" != "$(uname -m)" ]; then
        debian=${1/x86_64/amd64}
        need "$1-linux-gnu-gcc:gcc-${1/_/-}-linux-gnu" "/usr/$1-linux-gnu/lib/libc.a:libc6-dev-${debian/aarch64/arm64}-cross" >&2
        need_conda "$1" rust=1.94.0 "rust-std-$target=1.94.0" >&2
        linker=(--config "target.$target.linker='$1-linux-gnu-gcc'")
    fi
    shift
    # With a target named, the flag spares the build's own programs, which cannot be static.
    RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target "$target" "${linker[@]}" "${@/#/--package=}"
    echo "${CARGO_TARGET_DIR:-target}/$target/release"
)
