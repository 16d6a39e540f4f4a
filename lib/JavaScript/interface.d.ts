/** The array that holds the elements of each type. The others have a byte each. */
export interface Arrays {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  string: string[];
}

export type Data<Type extends string> = Type extends keyof Arrays ? Arrays[Type] : Uint8Array;

/** Dense and row-major, as a Tensor of onnxruntime-web is. */
export interface Tensor<Type extends string = string> {
  type: Type;
  data: Data<Type>;
  dims: readonly number[];
}

/** An input. A plain array takes the model's type, and with no `dims` it is a vector. */
export interface Feed<Type extends string = string> {
  type?: Type;
  data: Data<Type> | readonly (number | bigint | boolean)[];
  dims?: readonly number[];
}

/** A sequence is an array, and an optional its item or null. */
export type Container = Container[] | Map<string | bigint, unknown> | Tensor | null;

export interface Inputs {
  [input: string]: Feed | Container;
}

export interface Outputs {
  [output: string]: Tensor | Container;
}

export interface Options {
  /** By default the cores, up to 8. It is one where memory cannot be shared. */
  threads?: number;
  /** In bytes. By default the budget of the compile. */
  memoryBudget?: number;
  /** For random ops. */
  seed?: number | bigint;
  /** The address or the content of each file. By default they are beside this one. */
  wasm?: string | URL | BufferSource;
  weights?: string | URL | BufferSource;
}

/** What `create` and a session's methods throw. */
export interface OnnxcError extends Error {
  /** An onnxc_status of the C interface, such as 1 for a wrong input. */
  status: number;
}

export interface Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  /** The model's `metadata_props`. */
  readonly metadata: ReadonlyMap<string, string>;
  readonly threads: number;
  /** Whose kernels it uses: "generic" or "generic+relaxed-simd". */
  readonly cpu: string;
  /** The tokens in the cache, or -1 for a model that was compiled without --state. */
  readonly stateLength: number;

  /** It computes on the calling thread. The results are the caller's to keep. */
  run(feeds: Inputs): Promise<Outputs>;
  /** Keeps only the first tokens of the cache. Zero resets any state. */
  rewind(length?: number): void;
  saveState(): Uint8Array;
  restoreState(saved: Uint8Array): void;
  /** Ends its threads, and gives up its memory. */
  release(): Promise<void>;
}

export function create(options?: Options): Promise<Session>;
