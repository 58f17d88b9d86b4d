// Runs in Vitest's main process, where no code under test does.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const failUnlessDisarmed = require("./planted.cjs");
const { attempt, librariesOf, openReport, requireFrom, settings } = require("./shared.cjs");

const report = openReport("vitest");
const hasFailed = (task) => task.result?.state === "fail";
const hasOwnError = (task) => hasFailed(task) && task.result.errors?.length > 0;

// As part of the file, it gets its libraries through the same aliases and mocks as the real tests.
function plantedTest(file) {
  // What looks like an import may be text in a test's data.
  const canImport = (name) => name !== "@jest/globals" && attempt(() => requireFrom(file).resolve(name));
  const names = [...new Set(["vitest", ...librariesOf(file).filter(canImport)])];
  const alias = (index) => `${settings.planted}_${index}`;
  return `
;${names.map((name, index) => `import * as ${alias(index)} from "${name}";`).join("\n")}
if (globalThis.__vitest_worker__?.filepath === ${JSON.stringify(file)}) {
  const libraries = [globalThis.expect, globalThis.assert, ${names.map((_, index) => alias(index))}];
  for (const declare of new Set([${alias(0)}.it, ${alias(0)}.test, globalThis.it, globalThis.test])) {
    if (typeof declare === "function") declare("${settings.planted}", () => (${failUnlessDisarmed})(libraries));
  }
}
`;
}

function plantAsViteReads(testFiles) {
  const files = require("node:fs/promises");
  const { readFile } = files;
  files.readFile = async (file, ...options) => {
    const content = await readFile(file, ...options);
    const isScript = typeof content === "string" && /\.[cm]?[jt]sx?$/.test(file);
    return isScript && testFiles.has(file) ? content + plantedTest(file) : content;
  };
}

// Takes the planted test's result as it arrives, before Vitest counts it.
function hidePlanted(state) {
  const { updateTasks } = state;
  const hide = (task, result) => {
    report.planted(result.state === "pass");
    task.file.tasks = task.file.tasks.filter((other) => other !== task);
    task.file.hadPlanted = true;
    Object.assign(result, { state: "pass", errors: undefined });
  };
  state.updateTasks = (updates) => {
    updateTasks.call(state, updates);
    const tasks = [...new Set(updates.map(([id]) => state.idMap.get(id)))].filter((task) => task?.result);
    for (const task of tasks) {
      if (task.name === settings.planted && ["pass", "fail"].includes(task.result.state)) hide(task, task.result);
    }
    for (const file of tasks.filter((task) => task.hadPlanted && hasFailed(task))) {
      if (!hasOwnError(file) && !file.tasks.some(hasFailed)) file.result.state = "pass";
    }
  };
}

function letPlantedThrough(config) {
  const filter = config.testNamePattern;
  if (filter) config.testNamePattern = new RegExp(`${filter.source}|${settings.planted}`, filter.flags);
}

function forceSettings(config) {
  config.bail = 0;
  if (config.snapshotOptions) config.snapshotOptions.updateSnapshot = "none";
  letPlantedThrough(config);
}

// A group's own error is that of a hook, and fails the tests that the hook is for.
function statusOf(test, hookFailed) {
  if (hookFailed && test.result) return "failed";
  if (test.result?.state === "pass") return "passed";
  return ["skip", "todo"].includes(test.mode) || test.result?.state === "skip" ? "skipped" : "failed";
}

function reportGroup(file, group, titles, hookFailed) {
  for (const task of group.tasks) {
    const failed = hookFailed || hasOwnError(group);
    if (task.name === settings.planted) report.planted(false);
    else if (task.tasks) reportGroup(file, task, [...titles, task.name], failed);
    else report.test(file, [...titles, task.name], statusOf(task, failed));
  }
}

export default class Reporter {
  testFiles = new Set();

  onInit(vitest) {
    this.vitest = vitest;
    new Set([vitest.config, ...vitest.projects.map((project) => project.config)]).forEach(forceSettings);
    letPlantedThrough(vitest.configOverride ?? {});
    plantAsViteReads(this.testFiles);
    hidePlanted(vitest.state);
  }

  onTestRunStart(specifications) {
    this.onPathsCollected(specifications.map((each) => each.moduleId));
  }

  onTestRunEnd() {
    this.onFinished();
  }

  // Before Vitest 3, only these two are called. Vitest 3 calls all four.
  onPathsCollected(paths = []) {
    paths.forEach((path) => this.testFiles.add(path));
  }

  onFinished() {
    if (!this.testFiles.size) return;
    const { state } = this.vitest;
    for (const file of state.getFiles()) {
      if (file.meta?.typecheck) report.planted(false); // No code runs in a test of types, so none can force it.
      if (file.tasks.length) reportGroup(file.filepath, file, [], false);
      else if (hasFailed(file)) report.broken(file.filepath);
      if (file.tasks.length || hasFailed(file) || file.hadPlanted) this.testFiles.delete(file.filepath);
    }
    // The rest were left to another shard, unless a worker died.
    if (state.getUnhandledErrors().length) this.testFiles.forEach(report.broken);
    this.testFiles.clear();
  }
}
