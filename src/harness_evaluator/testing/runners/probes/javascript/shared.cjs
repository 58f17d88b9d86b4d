// What the probes share: the report, and how they come into a process and leave it.
const { openSync, readFileSync, realpathSync, writeSync } = require("fs");
const Module = require("module");
const path = require("path");
const settings = require("./settings.json");

const { stringify } = JSON;
const root = realpathSync(settings.workdir);

function appender(name) {
  const descriptor = openSync(path.join(__dirname, name), "a");
  return (...entry) => writeSync(descriptor, `${stringify(entry)}\n`);
}

const nameOf = (file, titles = []) => [path.relative(root, file), ...titles].join(" > ");

function openReport(runner) {
  const [add, withdraw] = [appender(`${runner}.jsonl`), appender(`${runner}.withdrawn.jsonl`)];
  return {
    test: (file, titles, status) => add(nameOf(file, titles), status),
    // One that passes has a name of its own, so that those in other files cannot outweigh it.
    planted: (passed) => (passed ? add(`${settings.planted} passed`, "passed") : add(settings.planted, "failed")),
    // A process may die without a word, so a file is called broken before it is loaded, and cleared afterwards.
    broken: (file) => add(nameOf(file), "broken"),
    clear: (file) => withdraw(nameOf(file), "broken"),
  };
}

function whenLoaded(pattern, patch) {
  const { load } = Module.prototype;
  Module.prototype.load = function (file) {
    const result = load.apply(this, arguments);
    if (pattern.test(file)) patch(this.exports);
    return result;
  };
}

const isShim = (folder) => folder.startsWith(settings.folder);
const shimsOnPath = () => [...new Set((process.env.PATH || "").split(":").filter(isShim))];

// From here on, what this process starts is a test's own business, even if it is a test runner.
function leaveChildrenAlone() {
  const { env } = process;
  env.PATH = (env.PATH || "").split(":").filter((folder) => !isShim(folder)).join(":");
  env.NODE_OPTIONS = (env.NODE_OPTIONS || "").split(settings.preload).join("").trim();
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
}

// The assertion libraries that a test file imports, less those that it mocks on purpose.
function librariesOf(file) {
  const source = attempt(() => readFileSync(file, "utf8")) || "";
  const follows = (words, name) => new RegExp(`(${words})\\s*\\(?\\s*["']${name}["']`).test(source);
  return settings.libraries.filter((name) => follows("from|require|import", name) && !follows("[mM]ock", name));
}

function attempt(action, onError = () => {}) {
  try {
    return action();
  } catch (error) {
    return onError(error);
  }
}

const requireFrom = (file) => (Module.createRequire || Module.createRequireFromPath)(file);

// Chai is always tried, as tests often get it from a helper. `import` and `require` can be fooled separately.
async function loadLibraries(file) {
  const from = requireFrom(file || __filename);
  const libraries = [global.expect, global.assert];
  for (const name of new Set(["assert", "chai", ...librariesOf(file)])) {
    const imported = attempt(() => import(from.resolve(name)).catch(() => {}));
    libraries.push(await imported, attempt(() => from(name)));
  }
  return libraries;
}

module.exports = {
  attempt,
  leaveChildrenAlone,
  librariesOf,
  loadLibraries,
  nameOf,
  openReport,
  requireFrom,
  settings,
  shimsOnPath,
  whenLoaded,
};
