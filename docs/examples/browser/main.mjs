import { create } from "./edges.mjs"; // onnxc compile edges.onnxtxt -o edges.wasm --triple wasm32

const [drawing, edges, status] = ["drawing", "edges", "status"].map((id) =>
  document.getElementById(id),
);
const pen = drawing.getContext("2d", { willReadFrequently: true });

function report(error) {
  status.textContent = error.message;
  throw error;
}

const session = await create().catch(report);

async function findEdges() {
  const { data, width, height } = pen.getImageData(0, 0, drawing.width, drawing.height);
  const start = performance.now();
  const outputs = await session.run({ picture: { data, dims: [height, width, 4] } }).catch(report);
  const time = (performance.now() - start).toFixed(1);

  Object.assign(edges, { width, height });
  const pixels = new Uint8ClampedArray(outputs.edges.data.buffer);
  edges.getContext("2d").putImageData(new ImageData(pixels, width), 0, 0);
  const threads = session.threads === 1 ? "1 thread" : `${session.threads} threads`;
  status.textContent = `${width} × ${height} pixels in ${time} ms on ${threads} (${session.cpu})`;
}

function startOver(width, height) {
  Object.assign(drawing, { width, height });
  Object.assign(pen, { fillStyle: "white", lineWidth: 8, lineCap: "round" });
  pen.fillRect(0, 0, width, height);
}

let last = [0, 0];
drawing.onpointerdown = drawing.onpointermove = (event) => {
  const box = drawing.getBoundingClientRect();
  const place = [event.clientX - box.x, event.clientY - box.y].map(
    (x) => (x * drawing.width) / box.width,
  );
  if (event.buttons === 1) {
    pen.beginPath();
    pen.moveTo(...(event.type === "pointerdown" ? place : last));
    pen.lineTo(...place);
    pen.stroke();
    findEdges();
  }
  last = place;
};

document.ondragover = (event) => event.preventDefault();
document.ondrop = async (event) => {
  event.preventDefault();
  const picture = await createImageBitmap(event.dataTransfer.files[0]).catch(report);
  startOver(picture.width, picture.height);
  pen.drawImage(picture, 0, 0);
  findEdges();
};

document.getElementById("clear").onclick = () => {
  startOver(512, 384);
  findEdges();
};

startOver(512, 384);
pen.arc(256, 192, 120, 0, 2 * Math.PI);
pen.stroke();
findEdges();
