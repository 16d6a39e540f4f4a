"""WebAssembly's loader, in Node and in Chromium."""

import contextlib
import json
import os
import queue
import runpy
import shutil
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import onnx
import pytest

from decoders import decoder
from emulated import cross_prefix, tool
from harness import ROOT
from projects import EXAMPLES
from test_systems import STATE

AWKWARD = 'a "model" #1 ü'


@pytest.fixture
def modules(shop):
    name, helper = '*/ "x"\n', onnx.helper
    ports = [helper.make_tensor_value_info(own, 1, [4]) for own in (name, "__proto__")]
    node = helper.make_node("RandomUniformLike", [name], ["__proto__"])
    model = helper.make_model(helper.make_graph([node], "g", ports[:1], ports[1:]))
    helper.set_model_props(model, {"классы": "a\nb"})
    for stem, source, flags in (
        ("sums", ROOT / "test/Runtime/sums.onnxtxt", []),
        ("decoder", shop.save(decoder("grouped")), STATE),
        (AWKWARD, shop.save(model), []),
    ):
        shop.cli("compile", source, "-o", f"{stem}.wasm", "--triple=wasm32", *flags)
    return shop.folder


def test_sessions_in_node(modules):
    command = [cross_prefix() / "bin/node", ROOT / "test/Runtime/session.mjs"]
    subprocess.run(command, cwd=modules, timeout=300, check=True)


def test_typescript_knows_the_ports(modules):
    shutil.copy(modules / f"{AWKWARD}.d.ts", modules / "awkward.d.mts")
    (modules / "main.mts").write_text("""import { create } from "./decoder.mjs";
        import type { Outputs } from "./awkward.mjs";
        export const drawn = (outputs: Outputs): Float32Array => outputs["__proto__"].data;
        const session = await create({ threads: 1 });
        const ids = { data: new BigInt64Array(1), dims: [1, 1] };
        const { logits } = await session.run({ input_ids: ids, attention_mask: ids });
        export const scores: Float32Array = logits.data;
        await session.run({ input_ids: ids });
        // @ts-expect-error
        await session.run({ attention_mask: ids });
        // @ts-expect-error
        await session.run({ input_ids: ids, attention_mask: logits });""")
    prefix = cross_prefix()
    path = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "CONDA_PREFIX": str(prefix)}
    flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "main.mts"]
    subprocess.run(["tsc", *flags], cwd=modules, env=os.environ | path, check=True)


def test_a_loader_of_the_users_own_is_not_replaced(shop):
    (shop.folder / "m.mjs").write_text("export const mine = 1;")
    flags = ["-o", "m.wasm", "--triple=wasm32"]
    said = shop.cli("compile", ROOT / "test/Runtime/sums.onnxtxt", *flags, status=2)
    assert "'m.mjs' for the loader would replace a file that onnxc did not write" in said


# It draws on the example's page, and then drops a picture on it.
VISITOR = """<!doctype html><iframe src="index.html" width="900" height="700"></iframe>
<script type="module">
const frame = document.querySelector("iframe");
const element = (id) => frame.contentDocument?.getElementById(id);
async function result(size) {
  while (!element("status")?.textContent.includes(size))
    await new Promise((go) => setTimeout(go, 20));
  const { width, height } = element("edges");
  const { data } = element("edges").getContext("2d").getImageData(0, 0, width, height);
  const lit = (x, y) => Math.max(...data.subarray(4 * (y * width + x)).slice(0, 3)) > 128;
  return { status: element("status").textContent, lit };
}
await result(" ms");
const canvas = element("drawing"), box = canvas.getBoundingClientRect();
element("clear").click();
element("status").textContent = "";
for (const [type, x] of [["pointerdown", 0.25], ["pointermove", 0.75]]) {
  const place = { clientX: box.x + x * box.width, clientY: box.y + box.height / 2, buttons: 1 };
  canvas.dispatchEvent(new PointerEvent(type, place));
}
await new Promise((go) => setTimeout(go, 500));
const drawn = await result(" ms");
const picture = new OffscreenCanvas(60, 40);
picture.getContext("2d").fillRect(0, 0, 30, 40);
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([await picture.convertToBlob()], "half.png"));
canvas.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
const dropped = await result("60 × 40");
fetch("/", { method: "POST", body: JSON.stringify({
  status: dropped.status,
  stroke: [drawn.lit(256, 188), drawn.lit(256, 100)],
  border: [dropped.lit(30, 20), dropped.lit(10, 20)],
}) });
</script>"""  # noqa: RUF001


@contextlib.contextmanager
def visiting(address, profile):
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    local = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={profile}", "--enable-logging=stderr"]
    command = [tool("chromium"), *flags, *quiet, *local, "--remote-debugging-port=0", address]
    with subprocess.Popen(command, start_new_session=True) as browser:
        try:
            yield
        finally:
            os.killpg(browser.pid, signal.SIGKILL)


@pytest.mark.parametrize("is_isolated", [True, False])
def test_the_example_in_chromium(shop, is_isolated):
    site = shutil.copytree(EXAMPLES / "browser", shop.folder / "site")
    shop.cli("compile", site / "edges.onnxtxt", "-o", site / "edges.wasm", "--triple=wasm32")
    (site / "visitor.html").write_text(VISITOR.replace("<iframe", '<meta charset="utf-8"><iframe'))
    isolating = runpy.run_path(site / "serve.py")["IsolatingHandler"]
    reports = queue.Queue()

    class Handler(isolating if is_isolated else SimpleHTTPRequestHandler):
        def do_POST(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with visiting(f"http://127.0.0.1:{server.server_port}/visitor.html", shop.folder / "user"):
            report = reports.get(timeout=120)
        server.shutdown()
    assert report["stroke"] == report["border"] == [True, False]
    has_one = "on 1 thread" in report["status"]
    assert has_one == (not is_isolated or len(os.sched_getaffinity(0)) == 1)
