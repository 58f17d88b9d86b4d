// Every Node process of the test command loads this first. Each probe then waits for its own runner to start.
// The task's Node may be as old as 10, so what is loaded from here has no `?.`, `??` or `node:`.
const { ChildProcess } = require("child_process");
const { shimsOnPath } = require("./shared.cjs");

// npm and Yarn put their own folders first on a script's PATH, where they would hide our shims.
function keepShimsFirst() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const shims = shimsOnPath().map((folder) => `${folder}:`);
    options.envPairs = (options.envPairs || []).map((pair) => pair.replace(/^PATH=/, () => `PATH=${shims.join("")}`));
    return spawn.call(this, options);
  };
}

if (!process.versions.bun && require("worker_threads").isMainThread) {
  keepShimsFirst();
  for (const file of require("fs").readdirSync(__dirname)) {
    if (file.startsWith("for_")) require(`./${file}`);
  }
}
