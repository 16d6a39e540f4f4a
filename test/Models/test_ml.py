"""The ops of ai.onnx.ml, against ONNX Runtime. test/Large has whole pipelines of skl2onnx."""

import numpy as np
import onnx
import pytest

import onnxc
from harness import floats, graph, ints, node, noise, parse, reference, side_by_side, texts

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def ml(op, x, outputs="y", **attributes):
    return node(f"ai.onnx.ml.{op}", {"x": x}, outputs, free={"x": "n"}, **attributes)


def trees(prefix, targets, count=21, signed=True, growth=3):
    """Trees of uneven depth, with every kind of test on thresholds that samples hit."""
    random, nodes, votes = np.random.default_rng(0), [], []
    for tree in range(count):
        pending, size = [0], 1
        while pending:
            own = pending.pop(0)
            is_leaf = size > growth * tree or random.random() < 0.1
            children = (0, 0) if is_leaf else (size, size + 1)
            mode = "LEAF" if is_leaf else random.choice(MODES)
            test = int(random.integers(6)), float(random.integers(-2, 3)), int(random.integers(2))
            nodes.append((tree, own, mode, *children, *test))
            if is_leaf:
                votes += [
                    (tree, own, t, random.normal() if signed else random.random() / count)
                    for t in targets(tree)
                ]
            else:
                pending, size = [*pending, *children], size + 2
    names = (
        "treeids nodeids modes truenodeids falsenodeids featureids values missing_value_tracks_true"
    )
    columns = zip(names.split(), zip(*nodes, strict=True), strict=True)
    voted = zip(["treeids", "nodeids", "ids", "weights"], zip(*votes, strict=True), strict=True)
    return {f"nodes_{k}": v for k, v in columns} | {f"{prefix}_{k}": v for k, v in voted}


def samples(dtype=np.float32):
    x = (2 * noise(200, 6)).round() / 2
    x[::7, ::2], x[3, 1], x[4, 3] = np.nan, np.inf, -np.inf
    return (np.nan_to_num(x, posinf=9, neginf=-9) if dtype == np.int64 else x).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_with_every_test_and_missing_values(shop, dtype):
    forest = trees("target", lambda tree: [tree % 3] if dtype == np.float64 else [tree % 2, 2])
    x, attributes = samples(dtype), {"n_targets": 3, "base_values": [1.0, 2, 3], **forest}
    models = [
        ml("TreeEnsembleRegressor", x, aggregate_function=function, **attributes)
        for function in ("SUM", "AVERAGE", "MIN", "MAX")
    ]
    shop.check(*side_by_side((model, {"x": x}, {"x": x[:1]}) for model in models))


@pytest.mark.parametrize("growth", [3, 200], ids=["scanned", "walked"])
@pytest.mark.parametrize("votes", ["by-tree", "by-leaf", "all", "pure"])
def test_each_form_of_a_forest_for_few_and_many_samples(shop, votes, growth):
    random = np.random.default_rng(1)
    targets = {
        "by-tree": lambda tree: [tree % 5],
        "by-leaf": lambda _: [int(random.integers(5))],
    }.get(votes, lambda _: range(5))
    forest = trees("target", targets, count=13, growth=growth)
    if votes == "pure":
        leaves = random.integers(5, size=len(forest["target_ids"]) // 5)
        forest["target_weights"] = np.eye(5)[leaves].ravel().tolist()
    model = ml("TreeEnsembleRegressor", samples(), n_targets=5, **forest)
    shop.check(model, *({"x": samples()[:count]} for count in (200, 1, 23, 24, 129)))


@pytest.mark.parametrize("labels", ["int64s = [-1, 3, 7]", 'strings = ["a", "b", "é"]'])
def test_a_map_for_each_of_any_number_of_samples(shop, labels):
    feeds = [{"x": noise(count, 3)} for count in (1, 8, 9, 500)]
    model = graph(f"y = ai.onnx.ml.ZipMap <classlabels_{labels}> (x)", feeds[0], free={"x": "n"})
    artifact = shop.check(model, *feeds, tolerance=0)
    assert onnxc.Session(artifact).run(None, {"x": noise(0, 3)}) == [[]]


@pytest.mark.one_quick_case
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_trees_that_classify(shop, transform):
    x, forest = samples(np.int64), trees("class", lambda tree: [tree % 3])
    model = ml(
        "TreeEnsembleClassifier",
        x,
        "y p",
        classlabels_strings=[*"abc"],
        post_transform=transform,
        **forest,
    )
    shop.check(model, {"x": x})


@pytest.mark.quick
def test_boosted_trees_for_two_classes_give_a_margin(shop):
    attributes = {"classlabels_int64s": [0, 1], "post_transform": "LOGISTIC", "base_values": [0.3]}
    model = ml(
        "TreeEnsembleClassifier", samples(), "y p", **trees("class", lambda _: [0]), **attributes
    )
    shop.check(model, {"x": samples()})


def test_a_forest_for_two_classes_gives_a_probability(shop):
    """As scikit-learn does. ONNX Runtime 1.26 takes it for a margin."""
    feeds, votes = {"x": samples()}, lambda _: [0]
    regressor = ml(
        "TreeEnsembleRegressor", samples(), n_targets=1, **trees("target", votes, signed=False)
    )
    [p] = reference(regressor, feeds)
    model = ml(
        "TreeEnsembleClassifier",
        samples(),
        "y p",
        classlabels_int64s=[4, 7],
        **trees("class", votes, signed=False),
    )
    shop.check(model, feeds, expected=[np.where(p[:, 0] > 0.5, 7, 4), np.hstack([1 - p, p])])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "a tree has a cycle"),
        ("nodes_falsenodeids", 999, "has no node 999"),
        ("nodes_featureids", 6, "use 7 features, and its input has 6"),
        ("target_ids", 5, "votes for target 5 of 1"),
    ],
)
def test_a_broken_tree_is_refused(shop, name, value, message):
    forest = trees("target", lambda _: [0])
    forest[name] = [value] * len(forest[name])
    model = ml("TreeEnsembleRegressor", samples(), n_targets=1, **forest)
    assert message in shop.refusal(model, status=1)


@pytest.mark.quick
def test_linear_models(shop):
    x, weights = noise(9, 4), {"coefficients": noise(12), "intercepts": noise(3)}
    models = [
        ml("LinearClassifier", x, "y p", classlabels_ints=[7, 5, 3], post_transform=t, **weights)
        for t in TRANSFORMS
    ]
    models.append(ml("LinearRegressor", x, targets=3, **weights))
    shop.check(*side_by_side((model, {"x": x}) for model in models))


@pytest.mark.parametrize("classes", [2, 4])
def test_support_vector_machines(shop, classes):
    x, pairs, vectors = noise(30, 5), classes * (classes - 1) // 2, 3 * classes
    classifier = {
        "classlabels_ints": range(classes),
        "vectors_per_class": [3] * classes,
        "coefficients": noise((classes - 1) * vectors),
        "rho": noise(pairs),
    }
    calibrated = classifier | {"prob_a": -np.abs(noise(pairs)), "prob_b": noise(pairs) / 5}
    regressor = {"n_supports": vectors, "coefficients": noise(vectors), "rho": [0.5]}
    shared = {"kernel_params": [0.2, 0.5, 3], "support_vectors": noise(5 * vectors)}

    def with_each_kernel(op, outputs, attributes):
        return side_by_side(
            (ml(op, x, outputs, kernel_type=kernel, **shared, **attributes), {"x": x})
            for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")
        )

    for attributes in classifier, calibrated:
        shop.check(*with_each_kernel("SVMClassifier", "y p", attributes), tolerance=1e-4)
    shop.check(*with_each_kernel("SVMRegressor", "y", regressor))


PREPARATIONS = [
    ("Scaler", ints([1, 2], [3, 4]), {"offset": [1.5, 2], "scale": [2.0, 3]}),
    ("Normalizer", floats([1, -2], [0, 0]), {"norm": "L1"}),
    ("Normalizer", floats([1, -2], [0, 0]), {"norm": "L2"}),
    ("Normalizer", floats([1, 2], [0, 0]), {"norm": "MAX"}),
    (
        "Imputer",
        floats([np.nan, 2]),
        {"imputed_value_floats": [7.0, 8], "replaced_value_float": np.nan},
    ),
    ("Imputer", ints([0, 2], [1, 0]), {"imputed_value_int64s": [9]}),
    ("FeatureVectorizer", floats([1, 2], [3, 4]), {"inputdimensions": [3]}),
    ("OneHotEncoder", texts(["b", "?"], ["a", "b"]), {"cats_strings": [*"ab"]}),
    ("OneHotEncoder", floats(3, 1, 9), {"cats_int64s": [1, 3]}),
    ("CategoryMapper", texts(*"ba?"), {"cats_strings": [*"ab"], "cats_int64s": [5, 6]}),
    ("CategoryMapper", ints(6, 0), {"cats_strings": [*"ab"], "cats_int64s": [5, 6]}),
    (
        "LabelEncoder",
        floats(-0.0, 1.5, 2),
        {"keys_floats": [0.0, 1.5], "values_strings": [*"ab"]},
    ),
    (
        "LabelEncoder",
        ints(*range(-9, 9000)),
        {"keys_int64s": range(0, 9000, 3), "values_floats": noise(3000)},
    ),
    ("ZipMap", noise(3, 2), {"classlabels_strings": [*"ab"]}),
    ("ZipMap", noise(3, 2), {"classlabels_int64s": [4, 9]}),
]


@pytest.mark.quick
def test_features_are_prepared(shop):
    shop.check(*side_by_side((ml(op, x, **options), {"x": x}) for op, x, options in PREPARATIONS))


def test_an_unknown_category_can_fail_the_run(shop):
    session = shop.session(ml("OneHotEncoder", ints(1), cats_int64s=[1, 3], zeros=0))
    with pytest.raises(onnxc.InvalidError, match="2 of its inputs are in no category"):
        session.run(None, {"x": ints(1, 2, 4)})


@pytest.mark.parametrize(
    ("key", "op", "given"),
    [
        (
            "string",
            'DictVectorizer <string_vocabulary = ["a", "b", "c"]>',
            {"c": 2.0, "z": 9.0, "a": 1.0},
        ),
        ("int64", "DictVectorizer <int64_vocabulary = [7, 3]>", {3: 0.5}),
        ("int64", "CastMap", {5: 1.5, 2: 3.0}),
        (
            "int64",
            'CastMap <map_form = "SPARSE", max_map = 4, cast_to = "TO_INT64">',
            {3: 1.5, 1: 3.0},
        ),
    ],
)
def test_a_map_as_an_input(shop, key, op, given):
    shop.check(parse(f"g (map({key}, float) x) => (y) {{ y = ai.onnx.ml.{op} (x) }}"), {"x": given})


def test_the_command_line_writes_and_checks_maps(shop):
    x = noise(3, 2)
    model = graph('y = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b"]> (x)', {"x": x})
    onnx.save_tensor(onnx.numpy_helper.from_array(x), shop.folder / "input_0.pb")
    shop.cli("run", shop.compile(model), "--data=.", "--output-dir=.")
    written = onnx.SequenceProto.FromString((shop.folder / "output_0.pb").read_bytes())
    assert onnx.numpy_helper.to_list(written)[2] == {b"a": x[2, 0], b"b": x[2, 1]}
    assert "matches" in shop.cli("verify", shop.save(model), "--data=.")
