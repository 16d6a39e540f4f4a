// The JavaScript interface. test/Models/test_javascript.py compiles its models, into the current folder.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

const load = async (name, options) => (await import(pathToFileURL(`${name}.mjs`))).create(options);
const rows = (count) => ({ x: { data: new Float32Array(64 * count).fill(1), dims: [count, 64] } });

test("results are tensors that later runs leave alone", async () => {
  const session = await load("sums", { threads: 1 });
  assert.deepEqual([session.inputNames, session.outputNames, session.threads], [["x"], ["y"], 1]);
  const { y } = await session.run(rows(2));
  await session.run(rows(900)); // The memory grows.
  assert.deepEqual(y, { type: "float32", dims: [2, 64], data: new Float32Array(128).fill(4096) });
  await session.release();
  await assert.rejects(session.run(rows(1)), { status: 2, message: /released/ });
});

test("runs of changing sizes reuse the memory", async () => {
  const memories = [];
  const Memory = WebAssembly.Memory;
  WebAssembly.Memory = new Proxy(Memory, {
    construct: (_, [limits]) => memories[memories.push(new Memory(limits)) - 1],
  });
  const session = await load("sums", { threads: 3 });
  WebAssembly.Memory = Memory;
  await session.run(rows(1000));
  const before = memories[0].buffer.byteLength;
  for (let i = 0; i < 200; ++i)
    assert.equal((await session.run(rows(1 + ((i * 337) % 1000)))).y.data.at(-1), 4096);
  assert.equal(memories[0].buffer.byteLength, before);
  assert.equal(session.threads, 3);
});

test("wrong inputs are named", async () => {
  const session = await load("sums", { threads: 1 });
  const { data } = rows(1).x;
  for (const [feeds, message] of [
    [{}, /'x' is missing/],
    [{ x: { data, dims: [1, 64] }, z: 1 }, /no input 'z'; it has: x/],
    [{ x: { data, dims: [2, 64] } }, /64 elements, and the dims \[2,64\]/],
    [{ x: { data, dims: [-1, -64] } }, /64 elements/],
    [{ x: { data, dims: [2, 32] } }, /has shape \[2, 32\], expected/],
    [{ x: { data: new Float64Array(64), dims: [1, 64] } }, /in a Float32Array/],
    [{ x: { type: "int32", data, dims: [1, 64] } }, /is int32, expected float32/],
    [{ x: { data: Array(64).fill("1"), dims: [1, 64] } }, /cannot hold/],
    [{ x: data }, /in a Float32Array/],
  ])
    await assert.rejects(session.run(feeds), { name: "OnnxcError", status: 1, message });
  assert.equal((await session.run({ x: { data: [...data], dims: [1, 64] } })).y.data[0], 4096);
});

test("a budget holds", async () => {
  await assert.rejects(load("sums", { memoryBudget: 1 }), { status: 4 });
  const session = await load("sums", { threads: 1, memoryBudget: 100_000 });
  await assert.rejects(session.run(rows(1000)), { status: 4, message: /the budget is 100000/ });
  assert.equal((await session.run(rows(2))).y.data[0], 4096);
});

test("files are given by address or by content", async () => {
  const [wasm, weights] = ["wasm", "weights"].map((ending) => readFileSync(`decoder.${ending}`));
  const copy = Buffer.from(wasm);
  await load("decoder", { wasm, weights, threads: 1 });
  assert.deepEqual(wasm, copy);
  await load("decoder", {
    wasm: "decoder.wasm",
    weights: pathToFileURL("decoder.weights"),
    threads: 1,
  });
  for (const [options, message] of [
    [{ weights: "missing" }, /cannot load 'missing'/],
    [{ weights: Buffer.from("<!doctype html>".repeat(9)) }, /not a weights file/],
    [{ weights: "sums.weights" }, /another model/],
    [{ wasm: "sums.wasm" }, /another model/],
    [{ wasm: wasm.subarray(0, 999) }, /cut off/],
    [{ threads: 1.5 }, /whole number/],
    [{ thread: 1 }, /no option 'thread'/],
  ])
    await assert.rejects(load("decoder", options), { status: 2, message });
});

test("state is rewound, saved and restored", async () => {
  const step = (past, ids) => ({
    input_ids: { data: ids, dims: [1, ids.length] },
    attention_mask: { data: Array(past + ids.length).fill(1), dims: [1, past + ids.length] },
  });
  const [first, second] = [await load("decoder"), await load("decoder")];
  await first.run(step(0, [3, 1, 4]));
  second.restoreState(first.saveState());
  const expected = await first.run(step(3, [5]));
  assert.deepEqual(await second.run(step(3, [5n])), expected);
  first.rewind(3);
  assert.equal(first.stateLength, 3);
  assert.deepEqual(await first.run(step(3, [5])), expected);
  await assert.rejects(first.run(step(4, Array(40).fill(1))), { status: 8 });
  await assert.rejects(first.run(step(4, [0.5])), { status: 1, message: /int64 cannot hold/ });
});

test("names and metadata stay text, and a seed repeats", async () => {
  const draw = async (seed) => {
    const session = await load('a "model" #1 ü', { seed });
    assert.deepEqual(session.metadata, new Map([["классы", "a\nb"]]));
    return (await session.run({ '*/ "x"\n': { data: [0, 0, 0, 0] } })).__proto__.data;
  };
  assert.deepEqual(await draw(0), await draw(0));
  assert.notDeepEqual(await draw(0), await draw(1));
  assert.notDeepEqual(await draw(), await draw());
});
