"""Statistics."""

import numpy as np

from benchmarks.case import Case, doubles


def correlation_without_outliers(data):
    z = (data - data.mean(axis=0)) / data.std(axis=0)
    z[np.abs(z) > 3] = 0
    covariance = np.cov(z, rowvar=False)
    spread = np.sqrt(np.diag(covariance))
    return covariance / np.outer(spread, spread)


def heavy_tailed(samples, variables):
    return (np.random.default_rng(0).standard_t(5, (samples, variables)),)


def mixture_step(x, weights, means, sigmas):
    """One step of expectation and maximization, for Gaussians on a line."""
    log_p = (
        np.log(weights)
        - np.log(sigmas * np.sqrt(2 * np.pi))
        - 0.5 * ((x[:, np.newaxis] - means) / sigmas) ** 2
    )
    top = log_p.max(axis=1, keepdims=True)
    log_total = top + np.log(np.exp(log_p - top).sum(axis=1, keepdims=True))
    shares = np.exp(log_p - log_total)
    counts = shares.sum(axis=0)
    means = (shares * x[:, np.newaxis]).sum(axis=0) / counts
    variances = (shares * (x[:, np.newaxis] - means) ** 2).sum(axis=0) / counts
    return counts / len(x), means, np.sqrt(variances), log_total.sum()


def mixture_inputs(samples, k):
    return doubles(samples), np.full(k, 1 / k), np.linspace(-1, 1, k), doubles(k, low=0.2)


def bootstrap_regression(x, y, resamples):
    """A fitted line's slope and intercept, and their standard errors over rows of indices."""

    def fit(x, y):
        x_mean, y_mean = x.mean(axis=-1), y.mean(axis=-1)
        dx, dy = x - x_mean[..., None], y - y_mean[..., None]
        slope = np.sum(dx * dy, axis=-1) / np.sum(dx**2, axis=-1)
        return slope, y_mean - slope * x_mean

    slopes, intercepts = fit(x[resamples], y[resamples])
    return np.array(fit(x, y)), np.array([slopes.std(ddof=1), intercepts.std(ddof=1)])


def noisy_line(replicates, samples):
    x = doubles(samples, low=0, high=10)
    resamples = np.random.default_rng(0).integers(0, samples, (replicates, samples))
    return x, 2 + 0.7 * x + doubles(samples, seed=1), resamples


PROGRAMS = {
    "correlation": Case(correlation_without_outliers, heavy_tailed, (4000, 200)),
    "Gaussian mixture": Case(mixture_step, mixture_inputs, (50_000, 8)),
    "bootstrap": Case(bootstrap_regression, noisy_line, (2000, 500)),
}
