// Runs in a grading box. Installs packages in a folder of their own, and moves each into the project's node_modules.
// So it works on what npm, pnpm, Yarn or Bun left there, reads none of their settings, and changes nothing else.

const { spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const [scratch, repository, request] = process.argv.slice(2);

const entries = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder, { withFileTypes: true }) : []);
const isThere = (file) => entries(path.dirname(file)).some((entry) => entry.name === path.basename(file));

function link(target, file) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.symlinkSync(target, file);
}

// The file in this folder of the repository, or in the nearest one above it.
function above(folder, file) {
  if (fs.existsSync(path.join(folder, file))) return path.join(folder, file);
  return folder.length > repository.length ? above(path.dirname(folder), file) : null;
}

const resolve = (folder, name) => above(folder, `node_modules/${name}`);
const pathOf = (program) => spawnSync("sh", ["-c", 'command -v "$0"', program], { encoding: "utf8" }).stdout.trim();

function* packagesIn(modules) {
  for (const entry of entries(modules).filter((each) => each.isDirectory() && !each.name.startsWith("."))) {
    const folder = path.join(modules, entry.name);
    if (!entry.name.startsWith("@")) yield folder;
    yield* packagesIn(entry.name.startsWith("@") ? folder : path.join(folder, "node_modules"));
  }
}

function dependsOn(folder, name) {
  try {
    const { dependencies, optionalDependencies } = require(path.join(folder, "package.json"));
    return name in { ...dependencies, ...optionalDependencies };
  } catch {
    return false;
  }
}

// Other packages, the test runner among them, keep the version that they had.
function makeRoom(modules, name) {
  const [old, aside] = [path.join(modules, name), path.join(modules, ".replaced", name)];
  const had = resolve(path.dirname(modules), name);
  const usesIt = (folder) => dependsOn(folder, name) && resolve(folder, name) === had;
  const users = had ? [...packagesIn(modules)].filter(usesIt) : [];
  const isMoved = had === old && !fs.lstatSync(old).isSymbolicLink();
  for (const user of users) link(isMoved ? aside : fs.realpathSync(had), path.join(user, "node_modules", name));
  if (isMoved) move(old, aside);
  else if (isThere(old)) fs.unlinkSync(old);
}

function move(source, target) {
  fs.mkdirSync(path.dirname(target), { recursive: true });
  spawnSync("mv", [source, target], { stdio: "inherit" });
}

function fetchInto(folder, name, range) {
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, "package.json"), JSON.stringify({ dependencies: { [name]: range } }));
  // Its own dependencies go inside it, and its peers are the project's.
  const words = "install --global-style --legacy-peer-deps --no-package-lock --fetch-retries=0 --loglevel=error";
  const done = spawnSync("npm", words.split(" "), { cwd: folder, stdio: ["ignore", "ignore", "inherit"] });
  if (done.error) throw done.error;
  return done.status === 0;
}

// npm has the rules for ranges. Without them, the package is just installed again.
function isSatisfied(installed, range) {
  try {
    const npm = fs.realpathSync(pathOf("npm"));
    const semver = require(require.resolve("semver", { paths: [path.dirname(npm)] }));
    return semver.satisfies(require(path.join(installed, "package.json")).version, range);
  } catch {
    return false;
  }
}

// They come first on the tests' PATH, so only those whose names are free.
function addPrograms(fetched, project) {
  for (const { name } of entries(path.join(fetched, ".bin"))) {
    if (resolve(project, `.bin/${name}`) || pathOf(name)) continue;
    move(path.join(fetched, ".bin", name), path.join(project, "node_modules/.bin", name));
  }
}

// Plug'n'Play has no node_modules, so Yarn has to do it. Its settings and manifests are still the task's.
function addWithYarn(project, { name, range, replaces }) {
  const yarn = (...words) => spawnSync("yarn", words, { cwd: project, encoding: "utf8" });
  if (!replaces && yarn("node", "-e", "require.resolve(process.argv[1])", name).status === 0) return;
  const done = yarn("add", `${name}@${range}`);
  if (done.status !== 0) console.error(done.stdout ?? done.error.message);
}

function add(wanted, number) {
  const { folder, name, range, replaces, sibling } = wanted;
  const project = path.join(repository, folder);
  const [modules, installed] = [path.join(project, "node_modules"), resolve(project, name)];
  if (above(project, ".pnp.cjs")) return addWithYarn(project, wanted);
  if (installed && (!replaces || sibling !== null || isSatisfied(installed, range))) return;
  if (sibling !== null) return link(path.join(repository, sibling), path.join(modules, name));
  const fetched = path.join(scratch, String(number), "node_modules");
  if (!fetchInto(path.dirname(fetched), name, range)) return;
  makeRoom(modules, name);
  move(path.join(fetched, name), path.join(modules, name));
  addPrograms(fetched, project);
}

JSON.parse(request).forEach(add);
