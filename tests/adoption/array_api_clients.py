"""SciPy and scikit-learn compute on CLArrays without downloading them. test_clients.py runs this."""

import numpy as np
import pytest
import sklearn
from scipy import cluster, differentiate, fft, integrate, signal, special, stats
from scipy.optimize import elementwise
from sklearn import (
    decomposition,
    discriminant_analysis,
    linear_model,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    pipeline,
)
from sklearn import preprocessing as scalers

import cl_array as xp

RANDOM = np.random.default_rng(0)
LABELS = np.arange(60, dtype=np.int32) % 3
X = RANDOM.normal(size=(60, 5)) * [3, 2, 1, 0.5, 0.2] + 3 * np.eye(5)[LABELS] + 1
Y = X @ [1, -2, 3, 0, 1] + RANDOM.normal(size=60)


def fitted(model, x, y):
    return model.fit(x, y).predict(x)


SCIPY = {
    "cluster.vq.whiten": lambda x, y, labels: cluster.vq.whiten(x),
    "differentiate.derivative": lambda x, y, labels: differentiate.derivative(lambda t: t**3, y[:4]).df,
    "fft.fft": lambda x, y, labels: fft.fft(x + 1j),
    "fft.irfftn": lambda x, y, labels: fft.irfftn(fft.rfftn(x)),
    "integrate.cumulative_trapezoid": lambda x, y, labels: integrate.cumulative_trapezoid(x),
    "integrate.trapezoid": lambda x, y, labels: integrate.trapezoid(x, y, axis=0),
    "optimize.elementwise.find_root": lambda x, y, labels: (
        elementwise.find_root(lambda t, c: t**3 - c, (y - 99, y + 99), args=(y,)).x
    ),
    "signal.fftconvolve": lambda x, y, labels: signal.fftconvolve(x, x[:4, :3], mode="same"),
    "signal.hilbert": lambda x, y, labels: signal.hilbert(y),
    "signal.resample": lambda x, y, labels: signal.resample(y, 45),
    "special.log_softmax": lambda x, y, labels: special.log_softmax(x, axis=1),
    "special.logsumexp": lambda x, y, labels: special.logsumexp(x, axis=0),
    "special.softmax": lambda x, y, labels: special.softmax(x, axis=1),
    "stats.circmean": lambda x, y, labels: stats.circmean(x, axis=0),
    "stats.describe": lambda x, y, labels: stats.describe(x).variance,
    "stats.gmean": lambda x, y, labels: stats.gmean(abs(x)),
    "stats.kurtosis": lambda x, y, labels: stats.kurtosis(x),
    "stats.quantile": lambda x, y, labels: stats.quantile(x, 0.3),
    "stats.sem": lambda x, y, labels: stats.sem(x),
    "stats.skew": lambda x, y, labels: stats.skew(x),
    "stats.zscore": lambda x, y, labels: stats.zscore(x),
}
SKLEARN = {
    "PCA": lambda x, y, labels: decomposition.PCA(3, svd_solver="full").fit_transform(x),
    "PCA by covariance": lambda x, y, labels: decomposition.PCA(
        3, svd_solver="covariance_eigh"
    ).fit_transform(x),
    "Ridge": lambda x, y, labels: fitted(linear_model.Ridge(solver="svd"), x, y),
    "LinearDiscriminantAnalysis": lambda x, y, labels: fitted(
        discriminant_analysis.LinearDiscriminantAnalysis(), x, labels
    ),
    "GaussianNB": lambda x, y, labels: fitted(naive_bayes.GaussianNB(), x, labels),
    "GaussianMixture": lambda x, y, labels: (
        mixture.GaussianMixture(2, init_params="random", random_state=0, max_iter=3, tol=1e9).fit(x).means_
    ),
    "Binarizer": lambda x, y, labels: scalers.Binarizer().fit_transform(x),
    "KernelCenterer": lambda x, y, labels: scalers.KernelCenterer().fit_transform(x @ x.T),
    "MaxAbsScaler": lambda x, y, labels: scalers.MaxAbsScaler().fit_transform(x),
    "MinMaxScaler": lambda x, y, labels: scalers.MinMaxScaler().fit_transform(x),
    "Normalizer": lambda x, y, labels: scalers.Normalizer().fit_transform(x),
    "PolynomialFeatures": lambda x, y, labels: scalers.PolynomialFeatures().fit_transform(x),
    "StandardScaler": lambda x, y, labels: scalers.StandardScaler().fit_transform(x),
    "Pipeline": lambda x, y, labels: fitted(
        pipeline.make_pipeline(scalers.MinMaxScaler(), linear_model.Ridge(solver="svd")), x, y
    ),
    "train_test_split": lambda x, y, labels: model_selection.train_test_split(x, random_state=0)[1],
    "accuracy_score": lambda x, y, labels: metrics.accuracy_score(labels, labels[::-1]),
    "mean_squared_error": lambda x, y, labels: metrics.mean_squared_error(x, 2 * x, multioutput="raw_values"),
    "r2_score": lambda x, y, labels: metrics.r2_score(y, x[:, 0]),
    "cosine_similarity": lambda x, y, labels: metrics.pairwise.cosine_similarity(x),
    "euclidean_distances": lambda x, y, labels: metrics.pairwise.euclidean_distances(x[:20], x[20:]),
    "rbf_kernel": lambda x, y, labels: metrics.pairwise.rbf_kernel(x[:20], x[20:]),
}
CASES = SCIPY | SKLEARN


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(device, name):
    dtype = np.float64 if "fp64" in device.features else np.float32
    inputs = X.astype(dtype), Y.astype(dtype), LABELS
    with sklearn.config_context(array_api_dispatch=True):
        expected = CASES[name](*map(np.copy, inputs))
        with xp.strict_transfers():
            result = CASES[name](*map(xp.asarray, inputs))
    if type(expected) is not float:
        assert (type(result), result.device, result.shape) == (xp.CLArray, device, expected.shape)
        result = result.get()
        assert result.dtype == expected.dtype
    tolerance = 1e-9 if dtype is np.float64 else 2e-4
    np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
