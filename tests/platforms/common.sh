# What arm.sh and windows.sh share.
checkout=$(realpath "$(dirname "$0")/../..")
platforms=$(realpath -m "${PLATFORMS:-$checkout/.venv-platforms}")
python=${PYTHON:-python3}
packages=(llvmlite numpy packaging pathspec platformdirs protobuf rich colorama mpmath pytest scipy)

unlocked=()
unset PYTHONDONTWRITEBYTECODE

# It saves time if this Python is 3.11 too, and else does no harm.
precompile() { "$python" -m compileall -qq "$1" || true; }

require() {
    command -v "$1" >/dev/null || { echo "error: there is no $1; install $2" >&2; exit 2; }
}

# Without their markers, since pip would judge those by the Python that runs it.
locked_versions() {
    local IFS='|'
    grep -E "^(${packages[*]})==" "$checkout/requirements.lock" |
        grep -v "python_full_version >=" | cut -d ';' -f 1
    printf '%s\n' "${unlocked[@]}"
}

is_ready() { locked_versions | cmp -s - "$1/ready"; }
mark_ready() { locked_versions >"$1/ready"; }

# The arguments are a folder, and the platform tags that its wheels may have.
install_wheels() {
    local folder=$1
    shift
    locked_versions | "$python" -m pip install -q --upgrade --no-warn-conflicts --target "$folder" \
        "${@/#/--platform=}" --python-version 3.11 --only-binary :all: -r /dev/stdin
}
