#!/bin/sh
# Stands in for each program that it is linked as, while a set-up runs a second time with no network.
# What was fetched is already there, and so is whatever the first run made.

name=${0##*/}
shims=${0%/*}
state=${shims%/*}
removed=$state/removed
repository=$(cd "$HARNESS_EVALUATOR_REPO" && pwd -P)

find_real() (
    IFS=:
    for folder in $PATH; do
        [ "$folder" != "$shims" ] && [ -f "$folder/$1" ] && [ -x "$folder/$1" ] && echo "$folder/$1" && return
    done
    echo "$1-is-missing"
)
real=$(find_real "$name")

# The first word that is neither an option nor an option's value.
subcommand() {
    while [ $# -gt 0 ]; do
        case $1 in
        -C | -c | --prefix | --cwd | --dir | --directory | --filter | --project) shift ;;
        -* | +*) ;;
        *) echo "$1" && return ;;
        esac
        [ $# = 0 ] || shift
    done
}

# A script may remove something just before it fetches it. So `rm` keeps a copy, and a fetch puts that back.
keep_removed() {
    for path; do
        [ -e "$path" ] || continue
        folder=$(cd "$(dirname -- "$path")" && pwd -P)
        case $folder/ in
        "$repository"/*) command -p mkdir -p "$removed$folder" && command -p cp -RPp -- "${path%/}" "$removed$folder" ;;
        esac
    done
}
fetched() {
    [ ! -d "$removed" ] || command -p cp -RPpn "$removed$repository/." "$repository"
    command -p rm -rf "$removed"
}

python_install() {
    fetched
    [ ! -x "$VIRTUAL_ENV/bin/python" ] || exec "$VIRTUAL_ENV/bin/python" -I "$state/editable.py" rebuild "$@"
    exit 0
}

pip() {
    case $(subcommand "$@") in
    install | sync) python_install "$@" ;;
    download | uninstall | compile) exit 0 ;;
    esac
}

# What a package manager runs of the project's own, once the packages are there.
node_install() {
    fetched
    case " $* " in *" --ignore-scripts "* | *" --mode=skip-build "* | *" -g "* | *" --global "*) exit 0 ;; esac
    while [ $# -gt 0 ]; do
        case $1 in
        -C | --prefix | --cwd | --dir) cd "$2" || exit ;;
        --prefix=* | --cwd=* | --dir=*) cd "${1#*=}" || exit ;;
        esac
        shift
    done
    [ -f package.json ] || exit 0
    npm=$(find_real npm)
    [ ! -f binding.gyp ] || grep -q '"install"' package.json || "$npm" exec -c "node-gyp rebuild" || exit
    for hook in preinstall install postinstall prepare; do
        ! grep -q '"workspaces"' package.json || "$npm" run $hook --if-present --ignore-scripts --workspaces || exit
        "$npm" run $hook --if-present --ignore-scripts || exit
    done
    exit 0
}

# Whether `cp -r SOURCE TARGET` or `mv SOURCE TARGET` made TARGET the first time, and would now put SOURCE inside it.
made_target() {
    case $1 in */.) return 1 ;; esac
    source=${1%/}
    [ $# = 2 ] && [ -d "$1" ] && [ -d "$2" ] && [ ! "$2" -nt "$state/started" ] && [ ! -e "$2/${source##*/}" ]
}

case $name in
curl | wget | apt | apt-get | apk | yum | dnf | conda | mamba | micromamba | rustup | corepack)
    fetched
    exit 0
    ;;
pip | pip3) pip "$@" ;;
python | python3)
    [ "$1 $2" != "-m pip" ] || { shift 2 && pip "$@"; set -- -m pip "$@"; }
    ;;
uv | poetry | pdm | pipenv)
    case $(subcommand "$@") in
    pip) shift && pip "$@" && exec "$VIRTUAL_ENV/bin/python" -m pip "$@" ;;
    sync | install) python_install . ;;
    run)
        while [ "$1" != run ]; do shift; done
        shift
        while [ "${1#-}" != "$1" ]; do
            case $1 in --with | --extra | --group | --python | -p | --project | --package) shift ;; esac
            shift
        done
        case $1 in *.py) set -- python "$@" ;; esac
        exec "$@"
        ;;
    *) exit 0 ;;
    esac
    ;;
npm | pnpm | yarn | bun)
    case $(subcommand "$@") in
    install | i | ci | add) node_install "$@" ;;
    "") [ "$name" != yarn ] || node_install "$@" ;;
    update | audit | dedupe | prune) exit 0 ;;
    esac
    ;;
gem | bundle | composer)
    case $(subcommand "$@") in install | update | "") exit 0 ;; esac
    ;;
go)
    case "$*" in get\ * | mod\ download* | mod\ tidy* | install\ *@*) exit 0 ;; esac
    ;;
cargo)
    case "$(subcommand "$@") $*" in install*--path*) ;; install* | fetch* | update*) exit 0 ;; esac
    ;;
git)
    case $(subcommand "$@") in
    apply) "$real" "$@" 2>/dev/null || : ;;
    clone | fetch | pull | submodule | lfs) fetched ;;
    # These would undo the work, or fail the second time.
    checkout | switch | reset | restore | clean | stash | am | cherry-pick | commit | tag | remote) ;;
    *) exec "$real" "$@" ;;
    esac
    exit 0
    ;;
patch)
    "$real" --forward --batch --reject-file=- --no-backup-if-mismatch "$@" >/dev/null 2>&1
    exit 0
    ;;
mkdir) exec "$real" -p "$@" ;;
ln) exec "$real" -fn "$@" ;;
rm)
    keep_removed "$@"
    exec "$real" -f "$@"
    ;;
cp)
    case $1 in -*[rRa]*) [ $# != 3 ] || ! made_target "$2" "$3" || set -- "$1" "$2/." "$3" ;; esac
    ;;
mv)
    ! made_target "$@" || command -p rm -rf "$2"
    "$real" "$@" || :
    exit 0
    ;;
tar | unzip | gunzip | sha256sum | sha512sum | md5sum | shasum | chmod)
    # What these work on may be a download that the first run removed.
    [ "$name" != unzip ] || set -- -o "$@"
    "$real" "$@" || :
    exit 0
    ;;
esac
exec "$real" "$@"
