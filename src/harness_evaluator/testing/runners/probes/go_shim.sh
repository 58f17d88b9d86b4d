# Starts `go test` with a copy of the package `testing` that reports to a file. $real is the real `go`.
probes=${0%/*}/../go
if [ "$1" = -C ] && [ "$3" = test ]; then cd "$2" || exit; shift 2; fi
[ "$1" = test ] && [ -z "$HARNESS_EVALUATOR_IN_GO_TEST" ] || exec "$real" "$@"
shift
if [ "$1" = -C ]; then cd "$2" || exit; shift 2; fi

# The command's own -exec would replace ours, so ours starts it.
own_exec= previous=
for word; do
    shift
    case $previous:$word in
        -exec:* | --exec:*) own_exec=$word ;;
        *:-exec=* | *:--exec=*) own_exec=${word#*=} ;;
        *:-exec | *:--exec) ;;
        *) set -- "$@" "$word" ;;
    esac
    previous=$word
done

# A GOROOT of links, which unlike -overlay works with every version, and with a toolchain in the module cache.
goroot=$("$real" env GOROOT) || exit
run=$(mktemp -d "$probes/run.XXXXXX") || exit
mkdir "$run/root" && ln -s "$goroot"/* "$run/root" && rm "$run/root/src" || exit
mkdir "$run/root/src" && ln -s "$goroot"/src/* "$run/root/src" && rm "$run/root/src/testing" || exit
testing=$run/root/src/testing
mkdir "$testing" && ln -s "$goroot"/src/testing/* "$testing" || exit
[ -f "$testing/fuzz.go" ] && with_fuzzing='s|// with fuzzing: ||' || with_fuzzing=
sed -e "$with_fuzzing" "$probes/for_go.go" > "$testing/for_go.go"
for file in testing.go example.go fuzz.go; do
    [ -f "$testing/$file" ] || continue
    rm "$testing/$file"
    sed -e 's/^func (m \*M) Run() .*{$/& defer probeRun(m)();/' \
        -e 's/^func tRunner(.*{$/& probeStart(\&t.common); fn = probeRecover(fn);/' \
        -e 's/^func fRunner(.*{$/& probeStart(\&f.common);/' \
        -e 's/^func (t \*T) Parallel() {$/& defer probePause(\&t.common)();/' \
        -e 's/^func (\([tf]\) \*[TF]) report() {$/& probeEnd(\&\1.common);/' \
        -e 's/!runExample(/!probeExample(/' \
        "$goroot/src/testing/$file" > "$testing/$file"
done

[ ! -x "$goroot/bin/go" ] || real=$goroot/bin/go
{
    GOROOT=$run/root "$real" test -exec "sh '$probes/go_exec.sh' '$goroot' $own_exec" "$@"
    echo $? > "$run/code"
} | tee -a "$probes/console"
read -r code < "$run/code"
exit "$code"
