// Patches Mocha as it is loaded: by its command, by a worker of `--parallel`, or by a script that uses its API.
const path = require("path");
const failUnlessDisarmed = require("./planted.cjs");
const { attempt, leaveChildrenAlone, loadLibraries, nameOf, openReport, settings, whenLoaded } = require("./shared.cjs");

const isPlanted = (runnable) => Boolean(runnable) && runnable.title === settings.planted;
const firstTry = (test) => (test.retriedTest && test.retriedTest()) || test;
const testsOf = (suite) => suite.tests.concat(...suite.suites.map(testsOf));

// While this is set, any other Mocha in the process is one that a test has started.
let running = false;

// Through `describe` and `it` where they exist, as the code under test may have replaced them.
function plant(Mocha, root, file) {
  async function body() {
    this.timeout(0);
    await failUnlessDisarmed(await loadLibraries(file));
  }
  const [describe, it] = global.describe ? [global.describe, global.it] : [global.suite, global.test];
  if (describe && it) describe(settings.planted, () => void it(settings.planted, body));
  else Mocha.Suite.create(root, settings.planted).addTest(new Mocha.Test(settings.planted, body));
}

// Mocha would give up at a file that does not load. Its tests make way for one that fails with its error.
function replaceBroken(Mocha, root, file, error) {
  for (const list of ["suites", "tests", "_onlySuites", "_onlyTests"]) {
    root[list] = (root[list] || []).filter((each) => each.file !== file);
  }
  console.error(error);
  const test = new Mocha.Test("could not be loaded", () => Promise.reject(error));
  Mocha.Suite.create(root, nameOf(file)).addTest(test);
}

function loadOneByOne(Mocha, report) {
  const { loadFiles, loadFilesAsync } = Mocha.prototype;
  function* eachFile(mocha) {
    const { files, suite } = mocha;
    for (const file of files.map((each) => path.resolve(each))) {
      let failed = false;
      report.broken(file);
      mocha.files = [file];
      yield (error) => {
        failed = true;
        replaceBroken(Mocha, suite, file, error);
      };
      if (failed) continue;
      plant(Mocha, suite, file);
      report.clear(file);
    }
    mocha.files = files;
  }
  Mocha.prototype.loadFiles = function (done) {
    if (running) return loadFiles.call(this, done);
    for (const onError of eachFile(this)) attempt(() => loadFiles.call(this), onError);
    return done && done();
  };
  Mocha.prototype.loadFilesAsync = async function (...options) {
    if (running) return loadFilesAsync.apply(this, options);
    for (const onError of eachFile(this)) await loadFilesAsync.apply(this, options).catch(onError);
  };
}

function letPlantedThrough({ options, suite }) {
  const { grep, invert } = options;
  const passes = (title) => (title.includes(settings.planted) ? !invert : grep.test(title));
  if (grep) options.grep = Object.assign(new RegExp(grep), { test: passes });
  if (!(suite.hasOnly && suite.hasOnly())) return;
  // An `it.only` outside any group leaves out all groups.
  if (suite._onlyTests.length) suite._onlyTests.push(...testsOf(suite).filter(isPlanted));
  else suite._onlySuites.push(...suite.suites.filter(isPlanted));
}

// A hook that fails takes along the tests that it was for: those yet to run, and those that it was cleaning up after.
function victimsOf(hook, outcomes) {
  const isLast = hook.title.startsWith('"after all"');
  const tests = testsOf(hook.parent).filter((test) => !test.isPending());
  return tests.filter((test) => isLast || !outcomes.has(firstTry(test)) || test === hook.ctx.currentTest);
}

function watch(runner, report) {
  const outcomes = new Map();
  const record = (status) => (test) => {
    if (outcomes.get(firstTry(test)) !== "failed") outcomes.set(firstTry(test), status);
  };
  const flush = () => {
    process.removeListener("exit", flushEarly);
    for (const [test, status] of outcomes) {
      if (isPlanted(test)) report.planted(status === "passed");
      else if (test.file) report.test(test.file, test.titlePath(), status);
    }
  };
  // Some projects end the process in their last hook.
  const flushEarly = () => {
    const unreached = testsOf(runner.suite).filter((test) => !outcomes.has(firstTry(test)) && !test.isPending());
    unreached.filter((test) => !isPlanted(test)).forEach(record("failed"));
    flush();
  };
  const listeners = {
    pass: record("passed"),
    pending: record("skipped"),
    fail: (what) => (what.type === "hook" ? victimsOf(what, outcomes) : [what]).forEach(record("failed")),
    end: flush,
  };
  const { emit } = runner;
  runner.emit = function (event, subject) {
    if (listeners[event]) listeners[event](subject);
    if (!isPlanted(subject)) return emit.apply(this, arguments);
    // Mocha's reporters, and its count of failures, never hear of the planted test.
    if (event === "fail") this.failures -= 1;
    return true;
  };
  process.once("exit", flushEarly);
}

whenLoaded(/\/mocha\/lib\/mocha\.c?js$/, (Mocha) => {
  if (running) return;
  const report = openReport("mocha");
  const { run } = Mocha.prototype;
  loadOneByOne(Mocha, report);
  Mocha.Suite.prototype.bail = function (...value) {
    return value.length ? this : false;
  };
  Mocha.prototype.run = function (...options) {
    this.options.bail = false;
    if (running || (this.options.parallel && !this.isWorker)) return run.apply(this, options);
    leaveChildrenAlone();
    letPlantedThrough(this);
    const runner = run.apply(this, options);
    running = true;
    runner.prependListener("end", () => (running = false));
    watch(runner, report);
    return runner;
  };
});
