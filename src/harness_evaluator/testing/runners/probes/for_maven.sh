# Compiles the extension against the Maven that "$1" starts, which only a wrapper itself can tell, and runs that Maven.
build() {
    program=$1
    shift
    if [ ! -d "$run/extension" ]; then
        home=$("$program" --batch-mode --version </dev/null 2>&1 | sed -n 's/^Maven home: //p')
        mkdir -p "$run/extension/META-INF/sisu"
        [ -n "$home" ] && "${JAVA_HOME:+$JAVA_HOME/bin/}javac" -source 8 -target 8 -Xlint:-options -proc:none \
            -cp "$home/lib/*" -d "$run/extension" "$here/MavenProbe.java" &&
            echo MavenProbe > "$run/extension/META-INF/sisu/javax.inject.Named"
    fi
    "$program" -Dmaven.ext.class.path="$run/extension" -Dmaven.build.cache.enabled=false "$@"
}

. "${0%/*}/for_jvm.sh"
