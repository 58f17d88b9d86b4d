# Runs Gradle, which is "$1", with the init script. A daemon or a cached configuration would not know of this run.
build() {
    program=$1
    shift
    for argument; do
        shift
        case $argument in
            --daemon | --configuration-cache | --continue) ;;
            *) set -- "$@" "$argument" ;;
        esac
    done
    "$program" --init-script "$here/probe.gradle" --continue -Dorg.gradle.daemon=false \
        -Dorg.gradle.configuration-cache=false -Dorg.gradle.unsafe.configuration-cache=false \
        -Dorg.gradle.unsafe.isolated-projects=false "$@"
}

. "${0%/*}/for_jvm.sh"
