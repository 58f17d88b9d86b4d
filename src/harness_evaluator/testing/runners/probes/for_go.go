// Joins Go's own package testing, and writes what happens to each test to a file. It must compile with old versions.
package testing

import (
	"io/ioutil"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

const probeVariable = "HARNESS_EVALUATOR_GO_EVENTS"

var probePath = os.Getenv(probeVariable)

// Is nil in a process that a test has started, where nothing is reported or changed.
var probeFile *os.File

func probeWrite(event, name string) {
	if probeFile != nil && name != "" {
		probeFile.WriteString(event + "\t" + name + "\n")
	}
}

func probeRun(m *M) (atEnd func()) {
	_, byHand := m.deps.(matchStringOnly)
	if probePath == "" || probeFile != nil || byHand {
		return func() {}
	}
	os.Unsetenv(probeVariable)
	probeLeaveOutEarlier(m)
	probeFile, _ = os.OpenFile(probePath, os.O_WRONLY|os.O_APPEND, 0)
	probeWrite("package", "command-line-arguments") // what Go calls one that has no import path
	probeWrite("package", m.deps.ImportPath())
	if caller, _, _, _ := runtime.Caller(2); runtime.FuncForPC(caller).Name() != "main.main" {
		probeWrite("wrapped", "TestMain")
	}
	return func() { probeWrite("finished", probePlanted()) }
}

// Leaves out the tests that an earlier process ran, or died in.
func probeLeaveOutEarlier(m *M) {
	events, _ := ioutil.ReadFile(probePath)
	begun := map[string]bool{}
	for _, line := range strings.Split(string(events), "\n") {
		if parts := strings.SplitN(line, "\t", 2); len(parts) == 2 {
			begun[parts[1]] = parts[0] != "paused"
		}
	}
	tests, examples := m.tests, m.examples
	m.tests, m.examples = nil, nil
	for _, test := range tests {
		if !begun[test.Name] {
			m.tests = append(m.tests, test)
		}
	}
	for _, example := range examples {
		if !begun[example.Name] {
			m.examples = append(m.examples, example)
		}
	}
	// with fuzzing: targets := m.fuzzTargets; m.fuzzTargets = nil
	// with fuzzing: for _, f := range targets { if !begun[f.Name] { m.fuzzTargets = append(m.fuzzTargets, f) } }
}

func probeStart(c *common) {
	if probeFile != nil && *failFast {
		*failFast = false
	}
	probeWrite("started", c.name)
}

func probePause(c *common) (onResume func()) {
	probeWrite("paused", c.name)
	return func() { probeWrite("started", c.name) }
}

func probeEnd(c *common) {
	switch {
	case c.Failed():
		probeWrite("failed", c.name)
	case c.Skipped():
		probeWrite("skipped", c.name)
	default:
		probeWrite("passed", c.name)
	}
}

// A panic fails its own test, so that the later cases of a table still run.
func probeRecover(test func(*T)) func(*T) {
	if probeFile == nil {
		return test
	}
	return func(t *T) {
		t.Helper()
		defer func() {
			if value := recover(); value != nil {
				t.Fatalf("panic: %v\n%s", value, debug.Stack())
			}
		}()
		test(t)
	}
}

func probeExample(example InternalExample) bool {
	probeWrite("started", example.Name)
	passed := runExample(example)
	probeWrite(map[bool]string{true: "passed", false: "failed"}[passed], example.Name)
	return passed
}

// The outcome of the planted test, which passes if any way to fail has no effect.
func probePlanted() string {
	checks := []func(TB){
		func(t TB) { t.Fail() },
		func(t TB) { t.FailNow() },
		func(t TB) { t.Error() },
		func(t TB) { t.Errorf("") },
		func(t TB) { t.Fatal() },
		func(t TB) { t.Fatalf("") },
	}
	for _, check := range checks {
		t, done := new(T), make(chan bool)
		go func() {
			defer close(done)
			check(t)
		}()
		<-done
		if !t.Failed() {
			return "passed"
		}
	}
	return "failed"
}
