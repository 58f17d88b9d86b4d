// Runs in the process of each test file. Reporters live in the parent, and read a pipe that tests print to as well,
// so results are taken from Node's own objects: each test, suite and hook is an async resource of the type "Test".
const { createHook } = require("async_hooks");
const { readFileSync, realpathSync } = require("fs");
const { pathToFileURL } = require("url");
const failUnlessDisarmed = require("./planted.cjs");
const { attempt, leaveChildrenAlone, loadLibraries, openReport, requireFrom, settings } = require("./shared.cjs");

const options = process.execArgv.join(" ");
const inOneProcess = /test-isolation[= ]none/.test(options);
const isChild = Boolean(process.env.NODE_TEST_CONTEXT);
const main = attempt(() => realpathSync(process.argv[1]));
const kindOf = (resource) => resource.constructor.name;
const resources = [];
let report;
let source;
let planting = false;
let wasPlanted = false;
let drained = false;
let threw = false;

function lineage(test) {
  return test.parent ? [...lineage(test.parent), test] : [];
}

// A hook's error is put on the suite that it belongs to, or on the root.
function hookFailed(test) {
  const hasFailedHook = (each) => each.error && each.error.failureType === "hookFailed";
  return Boolean(test) && (hasFailedHook(test) || hookFailed(test.parent));
}

function statusOf(test) {
  if (test.skipped && !test.error) return "skipped";
  if (lineage(test).some((each) => each.isTodo)) return "skipped";
  return test.passed && !hookFailed(test) ? "passed" : "failed";
}

// Its outcome is taken just before Node would report it, and Node is told that it passed.
function hide(test) {
  const { postRun } = test;
  test.applyFilters = () => {};
  test.postRun = function (...rest) {
    if (!wasPlanted) report.planted(this.passed && !this.skipped);
    wasPlanted = true;
    Object.assign(this, { passed: true, error: null, cancelled: false });
    return postRun.apply(this, rest);
  };
  planting = test;
}

function plant() {
  const body = async (context) => failUnlessDisarmed([context.assert, ...(await loadLibraries(main))]);
  const { it, test } = requireFrom(main)("node:test");
  const declare = /\bit\(/.test(source) ? it : test; // The one that may have been replaced.
  planting = true;
  declare(settings.planted, body);
  if (planting.skipped) Object.assign(planting, { skipped: false, fn: body }); // Node 20 filters by skipping.
  planting = false;
}

// A CommonJS file is loaded within one tick. Importing a module that is being loaded waits for its end.
function plantOnceLoaded() {
  if (process.mainModule) process.nextTick(() => process.mainModule.loaded && plant());
  else import(pathToFileURL(main)).then(plant, () => {});
}

// For a file that is one test, with nothing but assertions in it, and for files that share a process.
async function checkAtTheEnd() {
  drained = true;
  if (wasPlanted) return;
  const libraries = await loadLibraries(fileOf(resources.find(isReal)));
  report.planted(await failUnlessDisarmed(libraries).then(() => true, () => false));
}

const isReal = (test) => kindOf(test) === "Test" && test.parent && !test.filtered && test.name !== settings.planted;
const fileOf = (test) => (inOneProcess && test ? lineage(test)[0].entryFile || test.loc.file : main);

function finish(exitCode) {
  const tests = resources.filter(isReal);
  const titles = (test) => lineage(test).map((each) => each.name);
  for (const test of tests) report.test(fileOf(test), titles(test), statusOf(test));
  if (inOneProcess) return;
  // A script may end itself, but the code under test may not end it.
  const reachedItsEnd = drained || source.includes("process.exit");
  const isOneTest = resources.length < 2 && exitCode === 0 && reachedItsEnd && !threw;
  if (isOneTest) report.test(main, [], "passed");
  if (isOneTest || wasPlanted) report.clear(main);
}

function start() {
  report = openReport("node");
  leaveChildrenAlone();
  if (!inOneProcess) report.broken(main);
  source = attempt(() => readFileSync(main, "utf8")) || "";
  process.once("beforeExit", checkAtTheEnd);
  // The code under test may have a handler that swallows a failed assertion. The file itself may well have one.
  process.once("uncaughtExceptionMonitor", () => (threw = !source.includes("uncaughtException")));
  process.once("exit", finish);
}

function onResource(id, type, trigger, resource) {
  if (type !== "Test" || !["Test", "Suite"].includes(kindOf(resource))) return;
  if (planting === true) return hide(resource);
  // The first is the root, which a script also has if it only starts other files.
  if (resources.push(resource) !== 2) return;
  if (!report) start();
  if (!inOneProcess) plantOnceLoaded();
}

// A file may also be run by itself, as in `node test/cart.js`.
const isScript = main && !main.includes("/node_modules/") && !process.execArgv.includes("--test");
if ((isChild && main) || inOneProcess || isScript) createHook({ init: onResource }).enable();
if (isChild && main) start();
