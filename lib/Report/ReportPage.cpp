// The report as a page: its figures, a picture of the arena, and the kernels.

#include "lib/Report/Report.h"
#include "lib/Support/ByteSize.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

static constexpr StringLiteral pageStyle = R"(
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2rem }
table { border-collapse: collapse } th { text-align: left }
td, th { padding: .15rem .9rem .15rem 0; vertical-align: top; white-space: nowrap }
td:last-child { white-space: normal; overflow-wrap: anywhere }
.kernels tr { border-top: 1px solid #8884 } .number { text-align: right }
.kernels tr:target, .kernels .peak { background: #e8833a33 }
svg { width: 100% } svg text { fill: currentColor; font-size: 13px }
.buffer { fill: #4a90d9; stroke: Canvas; stroke-width: .5 } .buffer:hover { fill: #2a62a0 }
.workspace { fill: #57b27a } .grid { stroke: #8885 }
.alive { fill: none; stroke: currentColor } line.peak { stroke: #e8833a; stroke-width: 2 }
)";

static std::string escapedHtml(StringRef text) {
  std::string safe;
  llvm::raw_string_ostream os(safe);
  llvm::printHTMLEscaped(text, os);
  return safe;
}

/// Steps run to the right, and offsets upwards.
static void drawArena(const MemoryMap &map, raw_ostream &os) {
  constexpr double left = 80, top = 25, width = 1010, height = 360;
  int64_t size = std::max<int64_t>(map.arenaBytes(map.threads), 1);
  double perStep =
      width / static_cast<double>(std::max<size_t>(map.steps.size(), 1));
  auto x = [&](auto step) {
    return left + static_cast<double>(step) * perStep;
  };
  auto y = [&](int64_t bytes) {
    return top + height * (1 - static_cast<double>(bytes) /
                                   static_cast<double>(size));
  };
  auto box = [&](StringRef kind, Lifetimes::Span life, int64_t offset,
                 int64_t bytes, StringRef name) {
    os << formatv(
        R"(<a href="#step{0}"><rect class="{1}" x="{2:F1}" y="{3:F1}" width="{4:F1}" height="{5:F1}">)"
        "<title>{6}: {7}</title></rect></a>\n",
        life.first, kind, x(life.first), y(offset + bytes),
        x(life.last + 1) - x(life.first), y(0) - y(bytes), escapedHtml(name),
        formatByteSize(bytes));
  };

  os << R"(<svg viewBox="0 0 1100 415" role="img" aria-label="The arena over time">)"
     << '\n';
  for (int64_t quarter = 0; quarter <= 4; ++quarter)
    os << formatv(
        R"(<line class="grid" x1="{0}" x2="{1}" y1="{2:F1}" y2="{2:F1}"/>)"
        R"(<text x="{3}" y="{2:F1}" dy="4" text-anchor="end">{4}</text>)"
        "\n",
        left, left + width, y(size * quarter / 4), left - 6,
        formatByteSize(size * quarter / 4));
  for (const MemoryMap::Buffer &buffer : map.buffers)
    box("buffer", buffer.life, buffer.offset, buffer.bytes,
        buffer.name + ", " + describeType(buffer.typeToShow()));
  std::string line;
  for (auto [index, step] : llvm::enumerate(map.steps)) {
    auto at = static_cast<int64_t>(index);
    int64_t workspace = map.threads * step.workspaceBytes;
    if (workspace > 0)
      box("workspace", {at, at}, step.workspaceOffset, workspace,
          "workspace of " + step.name);
    line += formatv("{0:F1},{2:F1} {1:F1},{2:F1} ", x(at), x(at + 1),
                    y(step.aliveBytes + workspace));
  }
  os << formatv(
      R"(<polyline class="alive" points="{0}"/><line class="peak" x1="{1:F1}" x2="{1:F1}" y1="18" y2="{2}"/>)"
      R"(<text x="{1:F1}" y="13" text-anchor="middle">peak</text>)"
      R"(<text x="{3}" y="405">step 0</text><text x="{4}" y="405" text-anchor="end">step {5}</text></svg>)"
      "\n",
      line, x(map.account.peakStep) + perStep / 2, top + height, left,
      left + width, std::ssize(map.steps) - 1);
}

std::string Report::asHtml() const {
  std::string page;
  llvm::raw_string_ostream os(page);
  os << formatv(
      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
      R"(<meta name="viewport" content="width=device-width, initial-scale=1">)"
      "<title>{0}</title>\n<style>{1}</style>\n<h1>{0} for {2}</h1>\n",
      escapedHtml(model), pageStyle,
      escapedHtml(summary.gpu ? summary.gpu->code.gpu.name() + " and " + cpu
                              : cpu));
  for (const MemoryMap *map : maps()) {
    os << formatv("<h2>Memory on {0}</h2>\n<table>\n", map->device());
    for (const auto &[label, value] : figures(*map))
      os << formatv("<tr><th>{0}<td>{1}\n", label, escapedHtml(value));
    os << "</table>\n";
    if (map->arenaBytes(map->threads) == 0)
      continue;
    os << "<p>The arena over time. Blue boxes are buffers, and green ones "
          "workspace; the line is "
          "the bytes that are alive. Point at a box for its name, and click it "
          "for its kernel.</p>\n";
    drawArena(*map, os);
  }
  os << "<h2>Kernels</h2>\n<table class=\"kernels\">\n<tr><th "
        "class=\"number\">Step<th>Device<th>Kernel<th>Strategy"
        "<th class=\"number\">Alive<th class=\"number\">Workspace<th>Nodes\n";
  for (auto [index, launch] : llvm::enumerate(summary.launches)) {
    const MemoryMap &map = mapOf(launch);
    const MemoryMap::Step &step = map.steps[index];
    os << formatv(
        R"(<tr id="step{0}"{1}><td class="number">{0}<td>{2}<td>{3}<td>{4}<td class="number">{5}<td class="number">{6}<td>{7})"
        "\n",
        index,
        std::cmp_equal(index, map.account.peakStep) ? R"( class="peak")" : "",
        map.device(), launch.kernel, launch.strategy,
        formatByteSize(step.aliveBytes),
        step.workspaceBytes ? formatByteSize(step.workspaceBytes) : "",
        escapedHtml(llvm::join(launch.nodes, ", ")));
  }
  os << "</table>\n</html>\n";
  return page;
}

} // namespace onnxc
