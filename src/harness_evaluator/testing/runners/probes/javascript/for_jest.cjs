// Changes Jest's settings once it has read them, which is the same for its command and for wrappers that call it.
const { leaveChildrenAlone, whenLoaded } = require("./shared.cjs");

const forced = { bail: 0, ci: true, updateSnapshot: "none", watch: false, watchAll: false };

function withOurRunner(config) {
  return Object.freeze({ ...config, testRunner: require.resolve("./jest_runner.cjs"), ownRunner: config.testRunner });
}

function changed(read) {
  const projects = read.configs
    ? { configs: read.configs.map(withOurRunner) }
    : { projectConfig: withOurRunner(read.projectConfig) };
  return { ...read, ...projects, globalConfig: Object.freeze({ ...read.globalConfig, ...forced }) };
}

whenLoaded(/\/jest-config\/build\/index\.js$/, (jestConfig) => {
  const name = jestConfig.readConfigs ? "readConfigs" : "readConfig"; // Up to Jest 23, projects are read one by one.
  const original = jestConfig[name];
  jestConfig[name] = (...options) => {
    leaveChildrenAlone();
    const read = original(...options);
    return read.then ? read.then(changed) : changed(read);
  };
});
