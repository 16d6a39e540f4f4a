// What piped.c does, through the JavaScript interface.
//
//   node piped.mjs ARTIFACT.wasm THREADS

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [TENSOR, SEQUENCE, OPTIONAL, MAP] = [0, 1, 2, 3];
// By ONNX's numbers.
const TYPES =
  `- float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 - -
  bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2
  int2`.split(/\s+/);

function arrayFor(type) {
  const name = type.replace(/^b?float16$/, "uint16").replace(/^./, (first) => first.toUpperCase());
  return globalThis[`${name}Array`] ?? globalThis[`Big${name}Array`] ?? Uint8Array;
}

const input = readFileSync(0);
let position = 0;
const take = (bytes) => {
  position += bytes;
  return input.subarray(position - bytes, position);
};
const readNumber = () => Number(take(8).readBigInt64LE());
const readMany = (read, count = readNumber()) => Array.from({ length: count }, () => read());

function readValue() {
  const kind = readNumber();
  if (kind === SEQUENCE) return readMany(readValue);
  if (kind === OPTIONAL) return readMany(readValue)[0] ?? null;
  if (kind === MAP) {
    const [keys, values] = readMany(readValue);
    return new Map([...keys.data].map((key, i) => [key, values.data[i]]));
  }
  const type = TYPES[readNumber()];
  const dims = readMany(readNumber);
  const count = dims.reduce((a, b) => a * b, 1);
  if (type === "string")
    return { dims, data: readMany(() => take(readNumber()).toString(), count) };
  return { dims, data: new (arrayFor(type))(new Uint8Array(take(readNumber())).buffer) };
}

const output = [];
const writeNumbers = (...numbers) =>
  output.push(Buffer.from(BigInt64Array.from(numbers, BigInt).buffer));
const writeBlock = (bytes) => {
  writeNumbers(bytes.length);
  output.push(bytes);
};

function vectorOf(elements) {
  const type = { string: "string", bigint: "int64" }[typeof elements[0]] ?? "float32";
  return {
    type,
    dims: [elements.length],
    data: type === "string" ? elements : arrayFor(type).from(elements),
  };
}

function writeValues(values) {
  writeNumbers(values.length);
  for (const value of values) {
    if (value?.dims) {
      writeNumbers(TENSOR, TYPES.indexOf(value.type), value.dims.length, ...value.dims);
      for (const part of value.type === "string" ? value.data : [value.data.buffer])
        writeBlock(Buffer.from(part));
    } else if (value instanceof Map) {
      writeNumbers(MAP);
      writeValues([vectorOf([...value.keys()]), vectorOf([...value.values()])]);
    } else {
      writeNumbers(value ? SEQUENCE : OPTIONAL);
      writeValues(value ?? []);
    }
  }
}

try {
  const { create } = await import(pathToFileURL(process.argv[2].replace(/wasm$/, "mjs")));
  const threads = Number(process.argv[3]);
  const session = await create({ threads });
  if (session.threads !== threads) throw new Error(`only ${session.threads} threads have started`);
  while (position < input.length) {
    const feeds = readMany(readValue).map((value, i) => [session.inputNames[i], value]);
    const outputs = await session.run(Object.fromEntries(feeds));
    writeValues(session.outputNames.map((name) => outputs[name]));
  }
  process.stdout.write(Buffer.concat(output));
  process.stderr.write(session.cpu);
} catch (error) {
  process.stderr.write(error.status ? error.message : error.stack);
  process.exitCode = error.status ? 1 : 2;
}
