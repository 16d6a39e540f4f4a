// Loads a model's WebAssembly, in a browser or in Node. The types are in the .d.ts beside it.
// Each session has an instance and a memory of its own, and its workers run this file too.

/** @import { Feed, Options, Session } from "./interface.d.ts" */

const wasmUrl = new URL("./MODEL.wasm", import.meta.url);
const weightsUrl = new URL("./MODEL.weights", import.meta.url);
const entryName = "MODEL_model";

const [INVALID_INPUT, INVALID_ARGUMENT, UNSUPPORTED, OUT_OF_RESOURCES] = [1, 2, 3, 5];
const [TENSOR, SEQUENCE, OPTIONAL] = [0, 1, 2];
const DERIVED = 2; // An input with this role or a higher one may be left out.
const MANIFEST_VERSION = 1;
const WORKER_NAME = "onnxc-worker";

/** @type {Record<string, any>} */
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** @type {any} */
const host = globalThis;
const isNode = Boolean(host.process?.versions?.node) && !host.document;

/** @type {(name: string) => Promise<any>} */
const importFromNode = (name) =>
  import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);

/** @type {(status: number, message: string) => never} */
function fail(status, message) {
  throw Object.assign(new Error(message), { name: "OnnxcError", status });
}

// --- Files ---

/** @type {(source: string | URL | BufferSource) => Promise<Response>} */
async function open(source) {
  if (typeof source !== "string" && !(source instanceof URL)) return new Response(source);
  try {
    if (isNode && !/^(https?|blob|data):/.test(`${source}`)) {
      const [fs, { Readable }] = await Promise.all(["fs/promises", "stream"].map(importFromNode));
      const file = await fs.open(`${source}`.startsWith("file:") ? new URL(source) : source);
      return new Response(Readable.toWeb(file.createReadStream({ highWaterMark: 1 << 20 })));
    }
    const response = await fetch(source);
    if (!response.ok) throw new Error(`status ${response.status}`);
    return response;
  } catch (error) {
    return fail(
      INVALID_ARGUMENT,
      `cannot load '${source}': ${/** @type {Error} */ (error).message}`,
    );
  }
}

/**
 * @typedef {object} Manifest The module's last section.
 * @property {number} version
 * @property {{initial: number, maximum: number, flags: number}} memory
 * @property {[number, number][]} relaxed The code that needs relaxed SIMD.
 * @property {Record<string, {bytes: number, fields: Record<string, [number, number]>}>} structs
 * @property {Record<number, string>} types
 */

/** @type {(code: Uint8Array) => Manifest} */
function readManifest(code) {
  let manifest;
  try {
    const length = new DataView(code.buffer).getUint32(code.length - 4, true);
    manifest = JSON.parse(new TextDecoder().decode(code.subarray(-4 - length, -4)));
  } catch {
    fail(INVALID_ARGUMENT, "the .wasm is not onnxc's, or has been cut off or changed");
  }
  if (manifest.version > MANIFEST_VERSION) fail(UNSUPPORTED, "the .wasm is newer than its loader");
  return manifest;
}

/**
 * Makes the code fit this engine, and returns whether that has relaxed SIMD.
 * @type {(code: Uint8Array<ArrayBuffer>, manifest: Manifest, isShared: boolean) => boolean}
 */
function adapt(code, manifest, isShared) {
  const [UNREACHABLE, HAS_MAXIMUM] = [0, 1];
  if (!isShared) code[manifest.memory.flags] = HAS_MAXIMUM;
  if (WebAssembly.validate(code)) return true;
  for (const [start, end] of manifest.relaxed) code.fill(UNREACHABLE, start, end);
  if (!WebAssembly.validate(code))
    fail(UNSUPPORTED, "this engine lacks WebAssembly's SIMD, or the .wasm is damaged");
  return false;
}

// --- Threads ---

/**
 * @typedef {object} Job What a worker gets.
 * @property {WebAssembly.Module} module
 * @property {WebAssembly.Memory} memory
 * @property {number[]} start The function, its argument, and the top of its stack.
 */

/** @type {(module: WebAssembly.Module, memory: WebAssembly.Memory, own?: object) => Promise<any>} */
async function instantiate(module, memory, own) {
  const unused = () => 0;
  const onnxc = {
    milliseconds: () => performance.now(),
    entropy: () => crypto.getRandomValues(new BigInt64Array(1))[0],
    cpu_count: unused,
    has_relaxed_simd: unused,
    start_thread: unused,
    ...own,
  };
  return (await WebAssembly.instantiate(module, { env: { memory }, onnxc })).exports;
}

/**
 * What a worker does. It is exported only for that.
 * @type {(job: Job, port: {postMessage(message: unknown): void}) => Promise<void>}
 */
export async function serve({ module, memory, start: [entry, argument, stack] }, port) {
  const exports = await instantiate(module, memory);
  exports.__stack_pointer.value = stack;
  port.postMessage("started");
  exports.__indirect_function_table.get(entry)(argument);
}

if (host.name === WORKER_NAME && !host.document)
  host.onmessage = (/** @type {MessageEvent} */ event) =>
    serve(event.data, host).catch(host.reportError);

/**
 * Null if no worker may start here. The calling thread then does that one's share.
 * @type {(job: Job) => Promise<{terminate(): unknown} | null>}
 */
async function startWorker(job) {
  try {
    return await (isNode ? startInNode(job) : startInBrowser(job));
  } catch {
    return null;
  }
}

/** @type {(job: Job) => Promise<Worker>} */
function startInBrowser(job) {
  const worker = new Worker(import.meta.url, { type: "module", name: WORKER_NAME });
  worker.postMessage(job);
  return new Promise((resolve, reject) => {
    worker.onmessage = () => resolve(worker);
    worker.onerror = worker.onmessageerror = reject;
  });
}

/** @type {(job: Job) => Promise<Worker>} */
async function startInNode(job) {
  const threads = await importFromNode("worker_threads");
  const script = `import("node:worker_threads").then(async ({ workerData, parentPort }) =>
    (await import(workerData.url)).serve(workerData.job, parentPort))`;
  const worker = new threads.Worker(script, {
    eval: true,
    workerData: { url: import.meta.url, job },
  });
  await new Promise((resolve, reject) => worker.once("message", resolve).once("error", reject));
  worker.unref(); // A session does not keep the program from ending.
  return worker;
}

// --- The C interface ---

/** An instance's memory, by the names of the C interface's structs and fields. */
class Heap {
  /** @type {number[]} */
  #scratch = [];
  #view = new DataView(new ArrayBuffer(0));

  /** @param {Manifest} manifest @param {WebAssembly.Memory} memory @param {any} exports */
  constructor(manifest, memory, exports) {
    this.manifest = manifest;
    this.memory = memory;
    this.table = exports.__indirect_function_table;
    this.allocator = exports.allocator();
  }

  /** A view does not follow the memory as that grows. */
  #refresh() {
    if (this.#view.buffer !== this.memory.buffer) this.#view = new DataView(this.memory.buffer);
  }

  /** @param {string} struct */
  sizeOf(struct) {
    return this.manifest.structs[struct].bytes;
  }

  /** @param {string} struct @param {number} address @param {string} field */
  fieldAt(struct, address, field) {
    return address + this.manifest.structs[struct].fields[field][0];
  }

  /** @param {number} address @param {number} bytes */
  number(address, bytes = 4) {
    this.#refresh();
    return bytes === 8
      ? Number(this.#view.getBigInt64(address, true))
      : this.#view.getUint32(address, true);
  }

  /** @param {string} struct @param {number} address @param {string} field */
  get(struct, address, field) {
    const [offset, bytes] = this.manifest.structs[struct].fields[field];
    return this.number(address + offset, bytes);
  }

  /** @param {string} struct @param {number} address @param {Record<string, number | bigint>} values */
  set(struct, address, values) {
    this.#refresh();
    for (const field in values) {
      const [offset, bytes] = this.manifest.structs[struct].fields[field];
      if (bytes === 8) this.#view.setBigUint64(address + offset, BigInt(values[field]), true);
      else this.#view.setUint32(address + offset, Number(values[field]), true);
    }
  }

  /** Calls a member that points to a function.
   * @param {string} struct @param {number} address @param {string} field @param {...unknown} values */
  call(struct, address, field, ...values) {
    return this.table.get(this.get(struct, address, field))(...values);
  }

  /** @param {number} address @param {number} count */
  bytes(address, count) {
    return new Uint8Array(this.memory.buffer, address, count);
  }

  /** Without a length, it ends at a zero. @param {number} address @param {number} [length] */
  text(address, length = new Uint8Array(this.memory.buffer, address).indexOf(0)) {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(
      this.bytes(address, length).slice(),
    );
  }

  /** Of an onnxc_string. @param {number} address */
  string(address) {
    return this.text(this.get("string", address, "data"), this.get("string", address, "length"));
  }

  /** @param {number} bytes */
  allocate(bytes) {
    const address =
      bytes < 2 ** 32 && this.call("allocator", this.allocator, "allocate", 0, bytes, 64);
    return address >>> 0 || fail(OUT_OF_RESOURCES, `cannot allocate ${bytes} bytes`);
  }

  /** Memory until the end of `withScratch`. @param {number} bytes */
  scratch(bytes) {
    this.#scratch.push(this.allocate(bytes));
    return this.#scratch[this.#scratch.length - 1];
  }

  /** Scratch with this content. @param {ArrayBufferView} array */
  copyOf({ buffer, byteOffset, byteLength }) {
    const address = this.scratch(byteLength);
    this.bytes(address, byteLength).set(new Uint8Array(buffer, byteOffset, byteLength));
    return address;
  }

  /** Scratch for so many structs, all zero. @param {string} struct @param {number} count */
  structs(struct, count) {
    return this.copyOf(new Uint8Array(count * this.sizeOf(struct)));
  }

  /** @template T @param {() => T} work */
  withScratch(work) {
    try {
      return work();
    } finally {
      for (const address of this.#scratch.splice(0))
        this.call("allocator", this.allocator, "release", 0, address);
    }
  }
}

/** @type {<T>(count: number, make: (index: number) => T) => T[]} */
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
/** @type {(dims: readonly number[]) => number} */
const product = (dims) => dims.reduce((a, b) => a * b, 1);

/**
 * An input's elements, in the array for its type. Only a plain array is converted.
 * @type {(name: string, type: string, feed: Feed<any>) => any}
 */
function elementsOf(name, type, { data, type: given = type }) {
  const Elements = ARRAYS[type] ?? Uint8Array;
  const held = /** @type {any} */ (data)?.[Symbol.toStringTag];
  /** @type {Record<string, string>} */
  const alike = { uint8: "Uint8ClampedArray", float16: "Float16Array" };
  if (given !== type) fail(INVALID_INPUT, `input '${name}' is ${given}, expected ${type}`);
  if (type === "string")
    return Array.isArray(data) && data.every((text) => typeof text === "string")
      ? data
      : fail(INVALID_INPUT, `input '${name}' must hold strings`);
  if (held && (held === Elements.name || held === alike[type])) return data;

  const isReal = /^float(32|64)$/.test(type);
  if (!Array.isArray(data) || !(isReal || /^(u?int(8|16|32|64)|bool)$/.test(type)))
    fail(INVALID_INPUT, `input '${name}' must have its data in a ${Elements.name}`);
  const fits = (/** @type {any} */ x) =>
    ["bigint", "boolean"].includes(typeof x) ||
    (isReal ? typeof x === "number" : Number.isInteger(x));
  const array = data.every(fits) && Elements.from(data, type.endsWith("int64") ? BigInt : Number);
  if (!array || (!isReal && data.some((x, i) => BigInt(x) !== BigInt(array[i]))))
    fail(INVALID_INPUT, `input '${name}' has an element that ${type} cannot hold`);
  return array;
}

/** @type {(heap: Heap, name: string, code: number, feed: Feed<any>, value: number) => void} */
function writeTensor(heap, name, code, feed, value) {
  const type = heap.manifest.types[code];
  const elements = elementsOf(name, type, feed ?? {});
  const dims = Array.from(feed.dims ?? [elements.length]);
  if (
    !dims.every((size) => Number.isSafeInteger(size) && size >= 0) ||
    product(dims) !== elements.length
  )
    fail(INVALID_INPUT, `input '${name}' has ${elements.length} elements, and the dims [${dims}]`);
  const data = type === "string" ? heap.structs("string", elements.length) : heap.copyOf(elements);
  for (let i = 0; type === "string" && i < elements.length; ++i) {
    const text = new TextEncoder().encode(elements[i]);
    heap.set("string", data + i * heap.sizeOf("string"), {
      data: heap.copyOf(text),
      length: text.length,
    });
  }
  const shape = heap.copyOf(BigInt64Array.from(dims, BigInt));
  heap.set("value", value, { type: code, rank: dims.length, shape, data });
}

/** @type {(heap: Heap, name: string, port: number, given: any, value: number) => void} */
function writeValue(heap, name, port, given, value) {
  const [kind, type, item, keys] = ["kind", "type", "item", "keys"].map((field) =>
    heap.get("port", port, field),
  );
  if (kind === TENSOR) return writeTensor(heap, name, type, given, value);
  let items;
  if (kind === OPTIONAL) items = given == null ? [] : [given];
  else if (kind === SEQUENCE && Array.isArray(given)) items = given;
  else if (keys && given instanceof Map)
    items = [{ data: [...given.keys()] }, { data: [...given.values()] }];
  else fail(INVALID_INPUT, `input '${name}' must be ${keys ? "a Map" : "an array"}`);
  const data = heap.structs("value", items.length);
  for (const [i, own] of items.entries())
    writeValue(heap, name, keys && i === 0 ? keys : item, own, data + i * heap.sizeOf("value"));
  heap.set("value", value, { kind, type, data, count: items.length });
}

/** @type {(heap: Heap, value: number) => {type: string, dims: number[], bytes: number}} */
function describe(heap, value) {
  const type = heap.manifest.types[heap.get("value", value, "type")];
  const shape = heap.get("value", value, "shape");
  const dims = times(Math.max(heap.get("value", value, "rank") | 0, 0), (i) =>
    heap.number(shape + 8 * i, 8),
  );
  return { type, dims, bytes: product(dims) * (ARRAYS[type]?.BYTES_PER_ELEMENT ?? 1) };
}

/** @type {(heap: Heap, value: number) => any} */
function readValue(heap, value) {
  const [kind, address, count] = ["kind", "data", "count"].map((field) =>
    heap.get("value", value, field),
  );
  if (kind === TENSOR) {
    const { type, dims, bytes } = describe(heap, value);
    const data =
      type === "string"
        ? times(product(dims), (i) => heap.string(address + i * heap.sizeOf("string")))
        : new (ARRAYS[type] ?? Uint8Array)(heap.bytes(address, bytes).slice().buffer);
    return { type, data, dims };
  }
  const items = times(count, (i) => readValue(heap, address + i * heap.sizeOf("value")));
  if (kind === SEQUENCE) return items;
  if (kind === OPTIONAL) return items[0] ?? null;
  return new Map(times(items[0].data.length, (i) => [items[0].data[i], items[1].data[i]]));
}

/**
 * Gives an output a buffer if its size is known, since a budget counts those that the context holds.
 * @type {(heap: Heap, value: number) => void}
 */
function provideBuffer(heap, value) {
  const { type, dims, bytes } = describe(heap, value);
  const isSized = (heap.get("value", value, "rank") | 0) >= 0 && dims.every((size) => size >= 0);
  if (heap.get("value", value, "kind") === TENSOR && type !== "string" && isSized)
    heap.set("value", value, { buffer: heap.scratch(bytes), capacity: bytes });
}

// --- Sessions ---

/** @implements {Session} */
class ModelSession {
  /** @type {Heap | null} */
  #heap;
  #context;
  #functions;
  #inputs;
  #roles;
  #workers;

  /** @param {Heap} heap @param {number} model @param {number} context @param {{terminate(): unknown}[]} workers */
  constructor(heap, model, context, workers) {
    const ports = (/** @type {string} */ side) =>
      times(heap.get("model", model, `${side}_count`), (i) =>
        heap.number(heap.get("model", model, `${side}s`) + 4 * i),
      );
    const nameOf = (/** @type {number} */ port) => heap.text(heap.get("port", port, "name"));
    const metadata = heap.get("model", model, "metadata");
    const property = (/** @type {number} */ i, /** @type {string} */ field) => {
      const address = heap.get("metadata", metadata, "properties") + i * heap.sizeOf("property");
      return heap.string(heap.fieldAt("property", address, field));
    };
    this.#heap = heap;
    this.#context = context;
    this.#functions = heap.get("model", model, "functions");
    this.#inputs = ports("input");
    this.#roles = heap.get("model", model, "input_roles");
    this.#workers = workers;
    this.inputNames = Object.freeze(this.#inputs.map(nameOf));
    this.outputNames = Object.freeze(ports("output").map(nameOf));
    this.metadata = new Map(
      times(heap.get("metadata", metadata, "property_count"), (i) => [
        property(i, "key"),
        property(i, "value"),
      ]),
    );
    this.threads = 1 + workers.length;
    this.cpu = heap.text(this.#call("cpu"));
  }

  get #live() {
    return this.#heap ?? fail(INVALID_ARGUMENT, "the session has been released");
  }

  /** @param {string} name @param {...unknown} values */
  #call(name, ...values) {
    return this.#live.call("functions", this.#functions, name, this.#context, ...values);
  }

  /** For a function that returns a status. @param {string} name @param {...unknown} values */
  #check(name, ...values) {
    const status = this.#call(name, ...values);
    if (status !== 0) fail(status, this.#live.text(this.#call("message") >>> 0));
  }

  /** @param {Record<string, unknown>} feeds */
  async run(feeds) {
    const heap = this.#live;
    const size = heap.sizeOf("value");
    for (const name of Object.keys(feeds ?? {}))
      if (!this.inputNames.includes(name))
        fail(
          INVALID_INPUT,
          `the model has no input '${name}'; it has: ${this.inputNames.join(", ")}`,
        );
    return heap.withScratch(() => {
      const inputs = heap.structs("value", this.#inputs.length);
      for (const [i, name] of this.inputNames.entries()) {
        const isGiven = Object.hasOwn(feeds ?? {}, name);
        if (!isGiven && heap.bytes(this.#roles + i, 1)[0] >= DERIVED) continue;
        if (!isGiven && heap.get("port", this.#inputs[i], "kind") !== OPTIONAL)
          fail(INVALID_INPUT, `input '${name}' is missing`);
        writeValue(heap, name, this.#inputs[i], isGiven ? feeds[name] : null, inputs + i * size);
      }
      const outputs = heap.structs("value", this.outputNames.length);
      this.#check("measure", inputs, outputs, 0);
      for (const i of this.outputNames.keys()) provideBuffer(heap, outputs + i * size);
      this.#check("run", inputs, outputs);
      return Object.fromEntries(
        this.outputNames.map((name, i) => [name, readValue(heap, outputs + i * size)]),
      );
    });
  }

  get stateLength() {
    return Number(this.#call("state_length"));
  }

  rewind(length = 0) {
    this.#check("rewind", BigInt(length));
  }

  saveState() {
    const heap = this.#live;
    return heap.withScratch(() => {
      const size = heap.scratch(4);
      this.#check("save_state", 0, 0, size);
      const bytes = heap.number(size);
      const saved = heap.scratch(bytes);
      this.#check("save_state", saved, bytes, 0);
      return heap.bytes(saved, bytes).slice();
    });
  }

  /** @param {Uint8Array} saved */
  restoreState(saved) {
    const heap = this.#live;
    heap.withScratch(() => this.#check("restore_state", heap.copyOf(saved), saved.byteLength));
  }

  async release() {
    this.#heap = null;
    await Promise.all(this.#workers.splice(0).map((worker) => worker.terminate()));
  }
}

/**
 * Streams the file into the instance's memory, so that it is never there twice.
 * @type {(heap: Heap, model: number, file: Response) => Promise<Record<string, number>>}
 */
async function loadWeights(heap, model, file) {
  const HEADER_BYTES = 4096;
  const capacity = HEADER_BYTES + heap.get("model", model, "weights_bytes");
  const weights = heap.allocate(capacity);
  let done = 0;
  for (const reader = file.body?.getReader(); reader; ) {
    const { value } = await reader.read();
    if (!value) break;
    const piece = value.subarray(0, capacity - done);
    heap.bytes(weights + done, piece.length).set(piece);
    done += piece.length;
  }
  return { weights, weights_bytes: done };
}

/** @type {(heap: Heap, model: number, settings: Record<string, number | bigint>) => number} */
function createContext(heap, model, settings) {
  const MESSAGE_BYTES = 512;
  return heap.withScratch(() => {
    const options = heap.structs("options", 1);
    const [message, context] = [heap.scratch(MESSAGE_BYTES), heap.scratch(4)];
    const struct_size = heap.sizeOf("options");
    heap.set("options", options, {
      struct_size,
      message,
      message_capacity: MESSAGE_BYTES,
      ...settings,
    });
    const status = heap.call(
      "functions",
      heap.get("model", model, "functions"),
      "create",
      options,
      context,
    );
    return status === 0 ? heap.number(context) : fail(status, heap.text(message));
  });
}

/** @type {(options?: Options) => Promise<Session>} */
export async function create(options = {}) {
  const {
    threads = 0,
    memoryBudget = 0,
    seed,
    wasm = wasmUrl,
    weights = weightsUrl,
    ...others
  } = options;
  for (const name in others) fail(INVALID_ARGUMENT, `there is no option '${name}'`);
  for (const [name, value] of Object.entries({ threads, memoryBudget }))
    if (!Number.isSafeInteger(value) || value < 0)
      fail(INVALID_ARGUMENT, `${name} must be a whole number, not ${value}`);

  const cores = isNode
    ? (await importFromNode("os")).availableParallelism()
    : navigator.hardwareConcurrency;
  const canShare = typeof SharedArrayBuffer === "function" && host.crossOriginIsolated !== false;
  const shared = canShare && (threads || cores) > 1;
  const [wasmFile, weightsFile] = await Promise.all([open(wasm), open(weights)]);
  const code = new Uint8Array(await wasmFile.arrayBuffer());
  const manifest = readManifest(code);
  const hasRelaxedSimd = adapt(code, manifest, shared);
  const module = await WebAssembly.compile(code);
  const memory = new WebAssembly.Memory({ ...manifest.memory, shared });

  /** @type {number[][]} */
  const starts = [];
  const exports = await instantiate(module, memory, {
    cpu_count: () => Math.min(cores, 8),
    has_relaxed_simd: () => hasRelaxedSimd,
    start_thread: (/** @type {number[]} */ ...start) => starts.push(start),
  });
  const heap = new Heap(manifest, memory, exports);
  const model = exports[entryName]?.() ?? fail(INVALID_ARGUMENT, "the .wasm is another model's");
  const context = createContext(heap, model, {
    threads: shared ? Math.min(threads, 2 ** 31 - 1) : 1,
    memory_budget: memoryBudget,
    seed: seed === undefined ? 0 : BigInt(seed) || 1n << 63n,
    ...(await loadWeights(heap, model, weightsFile)),
  });
  const workers = await Promise.all(starts.map((start) => startWorker({ module, memory, start })));
  return new ModelSession(
    heap,
    model,
    context,
    workers.filter((worker) => worker !== null),
  );
}
