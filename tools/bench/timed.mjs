// What timed.c does, for onnxc's WebAssembly or for onnxruntime-web. inputs.json describes the inputs.
//
//   node timed.mjs THREADS timed.mjs
//   node timed.mjs THREADS ort.mjs MODEL.onnx

import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [threads, entry, model] = process.argv.slice(2);
const library = await import(pathToFileURL(entry));
if (model) library.env.wasm.numThreads = Number(threads);
const session = await (model
  ? library.InferenceSession.create(readFileSync(model))
  : library.create({ threads: Number(threads) }));

const feeds = {};
for (const [i, [name, type, dims]] of JSON.parse(readFileSync("inputs.json")).entries()) {
  const { buffer } = new Uint8Array(readFileSync(`${i}.bin`).subarray(8 * dims.length));
  const data = type === "int64" ? new BigInt64Array(buffer) : new Float32Array(buffer);
  feeds[name] = model ? new library.Tensor(type, data, dims) : { data, dims };
}
writeFileSync("result.bin", (await session.run(feeds))[session.outputNames.at(-1)].data);

for await (const line of createInterface(process.stdin)) {
  const times = [];
  for (
    const end = performance.now() + 1e3 * Number(line);
    times.length < 3 || performance.now() < end;
  ) {
    const start = performance.now();
    await session.run(feeds);
    times.push((performance.now() - start) / 1e3);
  }
  console.log(times.sort((a, b) => a - b)[times.length >> 1]);
}
process.exit();
