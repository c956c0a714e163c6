import assert from "node:assert/strict";
import { test } from "node:test";
import { type JsonValue, parseJson, RawJson, stringifyJson } from "blockhost-client";

test("an integer becomes a bigint only where a number would round it", () => {
  assert.deepEqual(
    parseJson("[9007199254740991,9007199254740992,-9007199254740991,-9007199254740993]"),
    [9007199254740991, 9007199254740992n, -9007199254740991, -9007199254740993n],
  );
  assert.equal(parseJson(" 18446744073709551616 "), 2n ** 64n);
});

test("long fractions, and digits in strings and keys, are left alone", () => {
  const text = String.raw`{"9007199254740993":["\\","\"9007199254740993",0.90071992547409931,9007199254740993.0,9007199254740993e1]}`;
  assert.deepEqual(parseJson(text), JSON.parse(text));
});

test("invalid JSON is refused, also when it has a large integer", () => {
  for (const text of ["{9007199254740993:1}", '["9007199254740993', "09007199254740993"]) {
    assert.throws(() => parseJson(text), SyntaxError);
  }
});

test("a __proto__ key is data", () => {
  for (const text of ['{"__proto__":{"a":1}}', '{"__proto__":{"a":9007199254740993}}']) {
    const value = parseJson(text);
    assert.equal(Object.getPrototypeOf(value), Object.prototype);
    assert.equal(stringifyJson(value), text);
  }
});

test("a large integer is found after megabytes of escapes", () => {
  const value = ['"\\'.repeat(3_000_000), 2n ** 70n];
  assert.ok(stringifyJson(parseJson(stringifyJson(value))) === stringifyJson(value));
});

test("seeded values survive a round trip", () => {
  let seed = 1;
  const below = (limit: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  const some = <T>(make: () => T) => Array.from({ length: below(4) }, make);
  const words = ['"', "\\", "9007199254740993", "__proto__", "toJSON", "😀", "\ud800", "\n", ","];
  const text = () => some(() => words[below(words.length)]).join("");
  const value = (depth: number): JsonValue => {
    const makers = [
      () => null,
      () => below(2) === 0,
      () => below(1e9) / (1 + below(1e3)),
      () => (2n ** 53n + BigInt(below(1e9))) * (below(2) ? 1n : -7n),
      text,
      () => some(() => value(depth + 1)),
      () => Object.fromEntries(some(() => [text(), value(depth + 1)])),
    ];
    return makers[below(depth > 4 ? 5 : 7)]?.() ?? null;
  };
  for (let round = 0; round < 3000; round++) {
    const original = value(0);
    assert.deepEqual(parseJson(stringifyJson(original)), original);
  }
});

test("JavaScript's own types have a JSON form", () => {
  const input = {
    bytes: Buffer.from([251, 255]),
    at: new Date(0),
    set: new Set([1]),
    map: new Map([["a", 1n]]),
    raw: new RawJson("1.0"),
    absent: undefined,
    holes: [undefined],
  };
  assert.equal(
    stringifyJson(input),
    '{"bytes":"+/8=","at":"1970-01-01T00:00:00.000Z","set":[1],"map":{"a":1},"raw":1.0,"holes":[null]}',
  );
});

test("what has no JSON form is refused with its path", () => {
  const bad = [NaN, -Infinity, () => 1, Promise.resolve(), new ArrayBuffer(1), new Date(NaN)];
  for (const value of [...bad, new RawJson('1,"admin":true')]) {
    assert.throws(() => stringifyJson({ "a/b": [value] }), /^TypeError: .* at \/a~1b\/0 /);
  }
  const cycle: Record<string, unknown> = {};
  cycle.self = cycle;
  assert.throws(() => stringifyJson(cycle), /^TypeError: a cycle/);
});

test("a lone surrogate in raw text is escaped, not replaced", () => {
  assert.equal(stringifyJson(new RawJson('["\ud800😀"]')), '["\\ud800😀"]');
});
