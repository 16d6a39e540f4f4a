"""What skl2onnx makes of scikit-learn's models gives what those give."""

import numpy as np
import pytest
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import (
    cluster,
    compose,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline

import onnxc.backend

X, Y = load_wine(return_X_y=True)
X = X.astype(np.float32)
UNSEEN = X * np.random.default_rng(0).uniform(0.8, 1.2, X.shape).astype(np.float32)


def scaled(*steps):
    return make_pipeline(preprocessing.StandardScaler(), *steps)


def assert_classifies_alike(pipeline, outputs, x):
    labels, rows = outputs
    assert labels.tolist() == pipeline.predict(x).tolist()
    assert list(rows[0]) == pipeline.classes_.tolist()
    np.testing.assert_allclose(
        [list(r.values()) for r in rows], pipeline.predict_proba(x), atol=1e-4
    )


@pytest.mark.parametrize("labels", [Y, np.where(Y == 1, "yes", "no")], ids=["three", "two"])
@pytest.mark.parametrize(
    "pipeline",
    [
        ensemble.RandomForestClassifier(21, random_state=0),
        scaled(ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0)),
        scaled(decomposition.PCA(5), linear_model.LogisticRegression()),
        scaled(svm.SVC(probability=True, random_state=0)),
        scaled(neighbors.KNeighborsClassifier()),
        scaled(neural_network.MLPClassifier(20, solver="lbfgs", random_state=0)),
        scaled(naive_bayes.GaussianNB()),
    ],
    ids=lambda model: type(getattr(model, "steps", [(0, model)])[-1][1]).__name__,
)
def test_classifiers(pipeline, labels):
    model = to_onnx(pipeline.fit(X, labels), X)
    assert_classifies_alike(pipeline, onnxc.backend.prepare(model).run(UNSEEN), UNSEEN)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(10, random_state=0),
        ensemble.IsolationForest(n_estimators=5, random_state=0),
        linear_model.Ridge(),
        svm.SVR(),
        cluster.KMeans(3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_estimators(estimator):
    pipeline = scaled(estimator).fit(X, Y)
    model = to_onnx(pipeline, X, target_opset={"": 21, "ai.onnx.ml": 3})
    result = onnxc.backend.prepare(model).run(UNSEEN)[0]
    np.testing.assert_allclose(result.ravel(), pipeline.predict(UNSEEN), atol=1e-4)


def test_a_table_with_categories_and_gaps():
    colours = np.array(["red", "green", "blue"], object)[np.arange(len(X)) % 3, None]
    numbers = np.where(np.eye(*X.shape, dtype=bool), np.nan, X)
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.MinMaxScaler()), list(range(13))),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [13]),
    )
    pipeline = make_pipeline(columns, linear_model.LogisticRegression())
    pipeline.fit(np.hstack([numbers, colours]), Y)
    types = [("numbers", FloatTensorType([None, 13])), ("colour", StringTensorType([None, 1]))]
    colours[5] = "mauve"
    outputs = onnxc.backend.prepare(convert_sklearn(pipeline, initial_types=types)).run(
        [numbers, colours]
    )
    assert_classifies_alike(pipeline, outputs, np.hstack([numbers, colours]))
