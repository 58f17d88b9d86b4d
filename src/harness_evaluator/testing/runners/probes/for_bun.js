NAME.test("NAME", () => {
  const { expect } = NAME;
  const checks = [
    () => expect(1).toBe(2),
    () => expect(1).not.toBe(1),
    () => expect([1]).toEqual([2]),
    () => expect([1]).toStrictEqual([2]),
    () => expect({}).toMatchObject({ a: 1 }),
    () => expect([]).toContain(1),
    () => expect([]).toHaveLength(1),
    () => expect(1).toBeCloseTo(2),
    () => expect(2).toBeLessThan(1),
    () => expect(1).toBeGreaterThan(2),
    () => expect(0).toBeTruthy(),
    () => expect(() => {}).toThrow(),
  ];
  for (const check of checks) {
    try {
      check();
      return;
    } catch {}
  }
  throw new Error("This test is planted by the grader, and must fail.");
});
