// Preloaded by `bun test`. Its hook runs after the last test of the process, whatever the filters are.
const bunTest = require("bun:test");
const failUnlessDisarmed = require("./planted.cjs");
const { leaveChildrenAlone, loadLibraries, openReport } = require("./shared.cjs");

const report = openReport("bun");
const { afterAll, beforeEach, describe, it, test } = bunTest;
const files = new Set();

// Bun's own code decides whether a test passed, so the only way to empty one is to replace these functions.
const isGenuine = (found) => found.describe === describe && found.it === it && found.test === test;

async function isDisarmed(file) {
  const found = await import("bun:test");
  const libraries = [found, bunTest, ...(await loadLibraries(file))];
  return !isGenuine(found) || failUnlessDisarmed(libraries).then(() => true, () => false);
}

leaveChildrenAlone();
beforeEach(() => void files.add(Bun.main));
afterAll(async () => {
  for (const file of files.add(Bun.main)) report.planted(await isDisarmed(file));
});
