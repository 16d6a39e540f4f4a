"""Seeded networks of the layers that the memory planner treats specially."""

import random

import numpy as np

from harness import graph, ints, noise


class Network:
    """Each layer takes a recent tensor, so that the graph has both chains and branches."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.constants = [], {}
        pick = self.random.choice
        shape = (pick([1, 1, 2]), pick([3, 8, 20]), pick([17, 40, 64]), pick([9, 24]))
        self.feeds = {"x": noise(*shape, seed=seed)}
        self.shapes = {"x": shape}
        layers = [self.conv] * 3 + [self.depthwise, self.pool, self.pointwise, self.residual]
        layers += [self.concat, self.mlp, self.lookup, self.branch, self.loop, self.view]
        for _ in range(self.random.randint(3, 12)):
            name = pick(list(self.shapes)[-2:])
            pick(layers)(name, *self.shapes[name])

    def model(self, free=""):
        """Its outputs are small, so that what the caller holds does not hide the peak."""
        ends = [name for name in self.shapes if not any(f"({name}" in ln for ln in self.lines)]
        sums = [f"y{k} = ReduceMean ({end}, rows)" for k, end in enumerate(ends)]
        return graph(
            "\n".join(self.lines + sums),
            self.feeds,
            outputs=" ".join(f"y{k}" for k in range(len(ends))),
            free={"x": free},
            rows=ints(3),
            **self.constants,
        )

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def weight(self, depth, *shape):
        return self.constant(noise(*shape, seed=len(self.constants)) / np.float32(depth**0.5))

    def add(self, text, shape=None):
        name = f"t{len(self.lines)}_"
        self.lines.append(f"{name} = {text}")
        if shape:
            self.shapes[name] = shape
        return name

    def window(self, h, w):
        size, stride = self.random.choice([1, 3, 3, 5]), self.random.choice([1, 1, 2])
        pad = size // 2 if min(h, w) < size else self.random.choice([0, size // 2])
        text = f"kernel_shape = [{size}, {size}], strides = [{stride}, {stride}]"
        extents = [(extent + 2 * pad - size) // stride + 1 for extent in (h, w)]
        return size, f"{text}, pads = {[pad] * 4}", extents

    def conv(self, x, n, c, h, w):
        size, attributes, extents = self.window(h, w)
        m = self.random.choice([4, 24, 56, 100])
        operands = f"{x}, {self.weight(c * size**2, m, c, size, size)}, {self.weight(1, m)}"
        self.add(f"Relu ({self.add(f'Conv <{attributes}> ({operands})')})", (n, m, *extents))

    def depthwise(self, x, n, c, h, w):
        size, attributes, extents = self.window(h, w)
        weight = self.weight(size**2, c, 1, size, size)
        self.add(f"Conv <group = {c}, {attributes}> ({x}, {weight})", (n, c, *extents))

    def pool(self, x, n, c, h, w):
        _, attributes, extents = self.window(h, w)
        op = self.random.choice(["MaxPool", "AveragePool"])
        self.add(f"{op} <{attributes}> ({x})", (n, c, *extents))

    def pointwise(self, x, *shape):
        self.add(f"{self.random.choice(['Tanh', 'Neg', 'Softmax'])} ({x})", shape)

    def alike(self, shape, ignored=None):
        def key(sizes):
            return [size for axis, size in enumerate(sizes) if axis != ignored]

        return self.random.choice([name for name, s in self.shapes.items() if key(s) == key(shape)])

    def residual(self, x, *shape):
        self.add(f"Add ({x}, {self.alike(shape)})", shape)

    def concat(self, x, *shape):
        axis = self.random.choice([1, 1, 2, 3])
        other, joined = self.alike(shape, axis), list(shape)
        joined[axis] += self.shapes[other][axis]
        self.add(f"Concat <axis = {axis}> ({x}, {self.add(f'Abs ({other})')})", tuple(joined))

    def mlp(self, x, n, c, h, w):
        width = self.random.choice([40, 1100])
        hidden = self.add(f"Gelu ({self.add(f'MatMul ({x}, {self.weight(w, w, width)})')})")
        self.add(f"MatMul ({hidden}, {self.weight(width, width, 33)})", (n, c, h, 33))

    def lookup(self, x, n, c, h, w):
        ids = f"ids{len(self.feeds)}"
        self.feeds[ids] = ints(*(self.random.randrange(-3000, 3000) for _ in range(h)))
        rows = self.add(f"Gather ({self.weight(1, 3000, w)}, {ids})")
        self.add(f"Add ({x}, {rows})", (n, c, h, w))

    def branch(self, x, n, c, h, w):
        flag, tag = f"flag{len(self.feeds)}", len(self.lines)
        self.feeds[flag] = np.array(self.random.random() < 0.5)
        self.add(
            f"""If ({flag}) <
                then_branch = a () => (a{tag}) {{ a{tag} = MatMul ({x}, {self.weight(w, w, w)}) }},
                else_branch = b () => (b{tag}) {{
                    e{tag} = Softmax ({x})  b{tag} = Neg (e{tag}) }}>""",
            (n, c, h, w),
        )

    def loop(self, x, n, c, h, w):
        k = len(self.lines)
        self.add(
            f"""Loop ({self.constant(np.array(3))}, "", {x}) <body = g (i{k}, go{k}, u{k})
                    => (on{k}, v{k}) {{
                on{k} = Identity (go{k})  p{k} = MatMul (u{k}, {self.weight(w, w, w)})
                q{k} = Softmax (p{k})  v{k} = Add ({x}, q{k}) }}>""",
            (n, c, h, w),
        )

    def view(self, x, n, c, h, w):
        self.add(f"Transpose <perm = [0, 1, 3, 2]> ({x})", (n, c, w, h))
