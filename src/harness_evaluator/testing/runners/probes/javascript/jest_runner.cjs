// Runs one test file with the project's own runner, outside Jest's sandbox. Jest never learns of the planted test.
const failUnlessDisarmed = require("./planted.cjs");
const { attempt, librariesOf, openReport, requireFrom, settings } = require("./shared.cjs");

const report = openReport("jest");

// Reads what it needs at once, as the test file may mock the file system.
function planter(config, { global }, runtime, file) {
  const names = librariesOf(file);
  const load = (name) => attempt(() => runtime.requireModuleOrMock(file, name));
  const trySnapshots = config.ownRunner.includes("jest-circus"); // Older Jests would count them as failed snapshots.
  return function plant() {
    const libraries = [global.expect, require("assert"), ...names.map(load)];
    const body = () => failUnlessDisarmed(libraries, trySnapshots);
    const { it, test } = global.it ? global : load("@jest/globals");
    // They are one function, unless the code under test has replaced one of them.
    for (const declare of new Set([it, test])) declare(settings.planted, body);
  };
}

function onceLoaded(runtime, file, action) {
  const { requireModule, unstable_importModule: importModule } = runtime;
  const isTestFile = (from, name) => from === file && !name;
  runtime.requireModule = function (from, name) {
    const exported = requireModule.apply(this, arguments);
    if (isTestFile(from, name)) action();
    return exported;
  };
  runtime.unstable_importModule = async function (from, name) {
    const exported = await importModule.apply(this, arguments);
    if (isTestFile(from, name)) action();
    return exported;
  };
}

function withoutPlanted(result, globalConfig, config) {
  const tests = result.testResults.filter((test) => test.title !== settings.planted);
  const count = (...statuses) => tests.filter((test) => statuses.includes(test.status)).length;
  const { formatExecError, formatResultsErrors } = requireFrom(config.ownRunner)("jest-message-util");
  const messages = [
    formatResultsErrors(tests, config, globalConfig, result.testFilePath),
    result.testExecError && formatExecError(result.testExecError, config, globalConfig, result.testFilePath),
  ];
  return Object.assign(result, {
    testResults: tests,
    numFailingTests: count("failed"),
    numPassingTests: count("passed"),
    numPendingTests: count("pending", "skipped", "disabled"),
    failureMessage: messages.filter(Boolean).join("\n") || null,
  });
}

function statusOf(test, result) {
  if (test.status !== "passed" && test.status !== "failed") return "skipped";
  return result.testExecError ? "failed" : test.status; // Jest does not say whose `afterAll` it was that failed.
}

module.exports = async function runTestFile(globalConfig, config, environment, runtime, file, ...others) {
  const exported = require(config.ownRunner);
  const filter = globalConfig.testNamePattern;
  const unfiltered = { ...globalConfig, testNamePattern: filter && `${filter}|${settings.planted}` };
  report.broken(file);
  onceLoaded(runtime, file, planter(config, environment, runtime, file));
  const result = await (exported.default || exported)(unfiltered, config, environment, runtime, file, ...others);
  for (const test of result.testResults) {
    if (test.title === settings.planted) report.planted(test.status === "passed");
    else report.test(file, [...test.ancestorTitles, test.title], statusOf(test, result));
  }
  if (withoutPlanted(result, globalConfig, config).testResults.length) report.clear(file);
  return result;
};
