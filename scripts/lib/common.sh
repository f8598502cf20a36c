# Shared by the scripts in the directory above. Source it from bash.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

# The PATH that tests give to their commands, so the one on which tools must be found.
system_path=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Whether as_root works, now or after asking for a password.
can_be_root() {
    ((EUID == 0)) || sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo true; }
}

have() {
    PATH=$system_path command -v "$1" >/dev/null
}

# install_missing TOOL[:PACKAGE]...
# Installs the Debian package of each tool that is missing. A tool is a command or an absolute path.
install_missing() {
    local entry tool packages=()
    for entry; do
        tool=${entry%%:*}
        [[ $tool == /* && -e $tool ]] || have "$tool" || packages+=("${entry#*:}")
    done
    ((${#packages[@]})) || return 0
    command -v apt-get >/dev/null && can_be_root ||
        die "install these packages, or their equivalents, first: ${packages[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${packages[@]}" >&2
}

# Puts cargo on the PATH.
need_cargo() {
    command -v cargo >/dev/null || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    command -v cargo >/dev/null || die "cargo is missing: install Rust from https://rustup.rs"
}
