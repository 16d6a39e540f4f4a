"""Fits estimators and pipelines of scikit-learn, and exports them with skl2onnx."""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn import (
    calibration,
    cluster,
    compose,
    cross_decomposition,
    datasets,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline, make_union

from exported.store import ANSWERS, Feeds, export_missing

OPSETS = {"": 21, "ai.onnx.ml": 3}
ROWS = 120
TRAINING = 90
"""The rows after these are the inputs of the runs."""

Data = tuple[Any, Any]


def classes(count: int = 3, dtype: Any = np.float32) -> Data:
    x, y = datasets.make_classification(ROWS, 6, n_informative=4, n_classes=count, random_state=0)
    return x.astype(dtype), y


def named_classes() -> Data:
    x, y = classes()
    return x, np.array(["setosa", "versicolor", "virginica"])[y]


def targets(count: int = 1, dtype: Any = np.float32) -> Data:
    x, y = datasets.make_regression(ROWS, 6, n_targets=count, noise=5, random_state=0)
    return x.astype(dtype), y / 100


def counts() -> Data:
    x, y = classes()
    return np.minimum(np.abs(x), 3).astype(np.int64), y


def rates() -> Data:
    x, y = targets()
    return x, np.exp(y / 2)


def with_gaps() -> Data:
    x, y = classes()
    return np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x), y


def categories() -> Data:
    x, y = counts()
    return np.array(["none", "few", "some", "many"], object)[x[:, :3]], y


def documents() -> Data:
    random = np.random.default_rng(0)
    words = ["The", "film", "was", "good,", "bad!", "long", "plot", "not", "very", "a", "dull."]
    texts = [" ".join(random.choice(words, random.integers(2, 9))) for _ in range(ROWS)]
    return np.array(texts, object), np.array([int("good" in text) for text in texts])


def classify(estimator: Any, rows: Any, as_maps: bool) -> list[Any]:
    """The labels and the probabilities, in the form of the exported model's."""
    labels, chances = estimator.predict(rows), estimator.predict_proba(rows)
    maps = [dict(zip(estimator.classes_.tolist(), row, strict=True)) for row in chances.tolist()]
    return [
        labels.astype(object if labels.dtype.kind == "U" else np.int64),
        maps if as_maps else chances.astype(np.float32),
    ]


def export(estimator: Any, data: Data, path: Path, options: Any = None) -> list[Feeds]:
    x, y = data
    np.random.seed(0)
    estimator.fit(x[:TRAINING], y[:TRAINING])
    sample = x[:1].astype(str) if x.dtype == object else x[:1]
    exported = to_onnx(estimator, sample, options=options, target_opset=OPSETS)
    path.write_bytes(exported.SerializeToString())
    runs = np.split(x[TRAINING:], [20, 29])
    if is_classifier(estimator) and hasattr(estimator, "predict_proba"):
        as_maps = exported.graph.output[1].type.HasField("sequence_type")
        answers = [classify(estimator, rows, as_maps) for rows in runs]
        path.with_name(ANSWERS).write_bytes(pickle.dumps(answers))
    return [{"X": rows} for rows in runs]


def model(estimator: Any, data: Data, **options: Any) -> Any:
    return partial(export, estimator, data, options=options or None)


FEW = {"n_estimators": 5}
scaler, logistic = preprocessing.StandardScaler, linear_model.LogisticRegression
text = feature_extraction.text

MODELS = {
    "logistic": model(make_pipeline(scaler(), logistic()), named_classes()),
    "logistic-double": model(logistic(), classes(2, np.float64), zipmap=False),
    "sgd": model(linear_model.SGDClassifier(loss="modified_huber"), classes()),
    "ridge-classifier": model(linear_model.RidgeClassifier(), classes(2)),
    "ridge": model(
        make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()), targets(2)
    ),
    "poisson": model(linear_model.PoissonRegressor(), rates()),
    "pls": model(cross_decomposition.PLSRegression(), targets(2)),
    "lda": model(discriminant_analysis.LinearDiscriminantAnalysis(), classes()),
    "qda": model(discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.1), classes()),
    "svc": model(svm.SVC(probability=True), classes()),
    "svc-poly": model(svm.SVC(kernel="poly"), classes()),
    "linear-svc": model(svm.LinearSVC(), named_classes()),
    "svr": model(make_pipeline(preprocessing.MinMaxScaler(), svm.SVR()), targets()),
    "one-class-svm": model(svm.OneClassSVM(), classes()),
    "tree": model(tree.DecisionTreeClassifier(max_depth=4), named_classes()),
    "tree-path": model(
        tree.DecisionTreeRegressor(max_depth=3), targets(), decision_path=True, decision_leaf=True
    ),
    "forest": model(ensemble.RandomForestClassifier(**FEW), classes(), zipmap=False),
    "forest-binary": model(ensemble.RandomForestClassifier(**FEW), classes(2)),
    "extra-trees": model(ensemble.ExtraTreesRegressor(**FEW, max_depth=5), targets(2)),
    "boosting": model(ensemble.GradientBoostingClassifier(**FEW), classes(2)),
    "boosting-regressor": model(ensemble.GradientBoostingRegressor(**FEW), targets()),
    "forest-with-gaps": model(
        make_pipeline(impute.SimpleImputer(), ensemble.ExtraTreesClassifier(**FEW)), with_gaps()
    ),
    "adaboost": model(ensemble.AdaBoostClassifier(**FEW), classes()),
    "adaboost-regressor": model(ensemble.AdaBoostRegressor(**FEW), targets()),
    "bagging": model(ensemble.BaggingClassifier(n_estimators=3), classes()),
    "isolation-forest": model(ensemble.IsolationForest(n_estimators=3), classes()),
    "voting": model(
        ensemble.VotingClassifier(
            [("a", logistic()), ("b", naive_bayes.GaussianNB())],
            voting="soft",
            flatten_transform=False,
        ),
        classes(),
    ),
    "stacking": model(
        ensemble.StackingRegressor([("a", svm.LinearSVR()), ("b", tree.DecisionTreeRegressor())]),
        targets(),
    ),
    "calibrated": model(
        calibration.CalibratedClassifierCV(logistic(), method="isotonic", cv=2), classes()
    ),
    "one-vs-rest": model(multiclass.OneVsRestClassifier(logistic()), classes()),
    "one-vs-one": model(multiclass.OneVsOneClassifier(svm.LinearSVC()), classes()),
    "multi-output": model(multioutput.MultiOutputRegressor(linear_model.Lasso(0.01)), targets(3)),
    "multinomial-bayes": model(naive_bayes.MultinomialNB(), counts()),
    "bernoulli-bayes": model(naive_bayes.BernoulliNB(), classes()),
    "categorical-bayes": model(naive_bayes.CategoricalNB(), counts()),
    "neighbours": model(neighbors.KNeighborsClassifier(3), classes()),
    "neighbours-cdist": model(
        neighbors.KNeighborsRegressor(3, weights="distance"), targets(), optim="cdist"
    ),
    "local-outliers": model(neighbors.LocalOutlierFactor(4, novelty=True), classes()),
    "mlp": model(neural_network.MLPClassifier((16, 8), max_iter=30), classes()),
    "mlp-regressor": model(
        neural_network.MLPRegressor(hidden_layer_sizes=(16,), activation="tanh", max_iter=30),
        targets(),
    ),
    "gaussian-process": model(
        gaussian_process.GaussianProcessRegressor(gaussian_process.kernels.RBF(2), optimizer=None),
        targets(1, np.float64),
    ),
    "k-means": model(make_pipeline(decomposition.PCA(3), cluster.KMeans(4)), classes()),
    "mixture": model(mixture.GaussianMixture(3, reg_covar=0.1), classes(), score_samples=True),
    "kernel-pca": model(decomposition.KernelPCA(3, kernel="rbf"), classes()),
    "imputers": model(make_union(impute.SimpleImputer(), impute.KNNImputer()), with_gaps()),
    "scalers": model(
        make_union(
            preprocessing.RobustScaler(),
            preprocessing.PowerTransformer(),
            preprocessing.Normalizer("l1"),
            preprocessing.Binarizer(),
        ),
        classes(),
    ),
    "columns": model(
        make_pipeline(
            compose.make_column_transformer(
                (preprocessing.KBinsDiscretizer(3, encode="onehot-dense"), [0, 1]),
                (scaler(), [2, 3, 4]),
            ),
            feature_selection.SelectKBest(k=6),
            logistic(),
        ),
        classes(),
    ),
    "one-hot": model(
        make_pipeline(preprocessing.OneHotEncoder(handle_unknown="ignore"), logistic()),
        categories(),
    ),
    "ordinal": model(
        make_pipeline(preprocessing.OrdinalEncoder(), tree.DecisionTreeClassifier()), categories()
    ),
    "tf-idf": partial(
        export,
        make_pipeline(text.TfidfVectorizer(ngram_range=(1, 2)), logistic()),
        documents(),
        options={text.TfidfVectorizer: {"locale": "C.UTF-8"}},
    ),
    "word-counts": model(
        make_pipeline(text.CountVectorizer(lowercase=False), naive_bayes.ComplementNB()),
        documents(),
    ),
}

if __name__ == "__main__":
    export_missing({f"skl2onnx-{name}": export for name, export in MODELS.items()})
