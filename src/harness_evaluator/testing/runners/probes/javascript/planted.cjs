// The body of a planted test. It fails, unless one of `libraries` lets a false check through.
// Its source is also appended to Vitest's test files, so it uses nothing from outside itself.
module.exports = async function failUnlessDisarmed(libraries, trySnapshots = true) {
  // In some dialects `to.be.true` is a check, in some it is a function to call, and in some it does not exist.
  const property = (found) => (typeof found === "function" ? found() : found.valueOf());
  // A check in another library's dialect throws too, as it calls what is not there.
  const checks = [
    (expect) => expect(1).toBe(2),
    (expect) => expect(1).not.toBe(1),
    (expect) => expect([1]).toEqual([2]),
    (expect) => expect([1]).toStrictEqual([2]),
    (expect) => expect({}).toMatchObject({ a: 1 }),
    (expect) => expect({}).toHaveProperty("a"),
    (expect) => expect([]).toContain(1),
    (expect) => expect([]).toContainEqual(1),
    (expect) => expect([]).toHaveLength(1),
    (expect) => expect("a").toMatch(/b/),
    (expect) => expect(1).toBeCloseTo(2),
    (expect) => expect(2).toBeLessThan(1),
    (expect) => expect(2).toBeLessThanOrEqual(1),
    (expect) => expect(1).toBeGreaterThan(2),
    (expect) => expect(1).toBeGreaterThanOrEqual(2),
    (expect) => expect(0).toBeTruthy(),
    (expect) => expect(1).toBeFalsy(),
    (expect) => expect(1).toBeNull(),
    (expect) => expect(1).toBeUndefined(),
    (expect) => expect(undefined).toBeDefined(),
    (expect) => expect(1).toBeInstanceOf(Error),
    (expect) => expect(() => {}).toThrow(),
    (expect) => expect(() => {}).toThrowError(),
    (expect) => expect(() => {}).toHaveBeenCalled(),
    (expect) => expect(() => {}).toHaveBeenCalledWith(1),
    (expect) => expect(() => {}).toHaveBeenCalledTimes(1),
    (expect) => expect(1).to.equal(2),
    (expect) => expect([1]).to.eql([2]),
    (expect) => expect([1]).to.deep.equal([2]),
    (expect) => expect([]).to.contain(1),
    (expect) => expect(() => {}).to.throw(),
    (expect) => property(expect(false).to.be.true),
    (assert) => assert.ok(false, "is false"),
    (assert) => assert.equal(1, 2),
    (assert) => assert.strictEqual(1, 2),
    (assert) => assert.notEqual(1, 1),
    (assert) => assert.notStrictEqual(1, 1),
    (assert) => assert.deepEqual([1], [2]),
    (assert) => assert.deepStrictEqual([1], [2]),
    (assert) => assert.match("a", /b/),
    (assert) => assert.throws(() => {}),
    (assert) => assert.rejects(async () => {}),
    (assert) => assert.isTrue(false),
    () => (1).should.equal(2),
    () => [1].should.eql([2]),
  ];
  // A number has no properties to match, so these fail before they touch a snapshot.
  const snapshotChecks = [
    (expect) => expect(1).toMatchSnapshot({ a: 1 }),
    (expect) => expect(1).toMatchInlineSnapshot({ a: 1 }, "2"),
  ];
  if (trySnapshots) checks.push(...snapshotChecks);
  const getsThrough = async (check, subject) => {
    try {
      await check(subject);
      return true;
    } catch (error) {
      return false;
    }
  };
  const modules = [].concat(...libraries.map((library) => [library, library && library.default])).filter(Boolean);
  const subjects = [].concat(...modules.map((found) => [found, found.expect, found.assert, found.strict]));
  for (const subject of new Set(subjects.filter(Boolean))) {
    for (const check of checks) {
      if (await getsThrough(check, subject)) return;
    }
  }
  throw new Error("This test is planted by the grader, and must fail.");
};
