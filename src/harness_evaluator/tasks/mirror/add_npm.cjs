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

// The package that `require(name)` finds from a folder of the repository.
function resolve(folder, name) {
  const here = path.join(folder, "node_modules", name);
  if (fs.existsSync(here)) return here;
  return folder.length > repository.length ? resolve(path.dirname(folder), name) : null;
}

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
  const users = had ? [...packagesIn(modules)].filter((each) => dependsOn(each, name) && resolve(each, name) === had) : [];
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
  const options = ["--global-style", "--legacy-peer-deps", "--no-package-lock", "--fetch-retries=0", "--loglevel=error"];
  return spawnSync("npm", ["install", ...options], { cwd: folder, stdio: ["ignore", "ignore", "inherit"] }).status === 0;
}

JSON.parse(request).forEach(({ folder, name, range, replaces, sibling }, number) => {
  const modules = path.join(repository, folder, "node_modules");
  const fetched = path.join(scratch, String(number), "node_modules");
  if (resolve(path.dirname(modules), name) && (!replaces || sibling !== null)) return;
  if (sibling !== null) return link(path.join(repository, sibling), path.join(modules, name));
  if (!fetchInto(path.dirname(fetched), name, range)) return;
  makeRoom(modules, name);
  move(path.join(fetched, name), path.join(modules, name));
  for (const { name: program } of entries(path.join(fetched, ".bin"))) {
    // On PATH it comes first, so it must not be named like any program that is there.
    const isTaken = resolve(path.dirname(modules), `.bin/${program}`) || !spawnSync("sh", ["-c", 'command -v "$0"', program]).status;
    if (!isTaken) move(path.join(fetched, ".bin", program), path.join(modules, ".bin", program));
  }
});
