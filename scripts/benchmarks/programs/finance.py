"""Finance."""

import numpy as np

from benchmarks.case import Case, doubles


def normal_cdf(x):
    """Abramowitz and Stegun's approximation 26.2.17."""
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    )
    tail = np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi) * t * series
    return np.where(x > 0, 1 - tail, tail)


def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def options(count):
    spot, strike = (doubles(count, low=50, high=150, seed=seed) for seed in (0, 1))
    return spot, strike, doubles(count, low=0.1, high=3, seed=2), 0.03, 0.25


def asian_option(shocks, spot, strike, barrier, rate, volatility):
    """By Monte Carlo, a call on a year's average price that is void once past a barrier."""
    paths, steps = shocks.shape
    dt = 1 / steps
    returns = (rate - volatility**2 / 2) * dt + volatility * np.sqrt(dt) * shocks
    prices = spot * np.exp(np.cumsum(returns, axis=1))
    payoff = np.maximum(prices.mean(axis=1) - strike, 0) * np.exp(-rate)
    payoff[(prices > barrier).any(axis=1)] = 0
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)


def market(paths, steps):
    return np.random.default_rng(0).standard_normal((paths, steps)), 100.0, 95.0, 140.0, 0.03, 0.25


def american_puts(strikes, spot, years, rate, volatility, steps):
    """A put for each strike, on the binomial tree of Cox, Ross and Rubinstein."""
    dt = years / steps
    up = np.exp(volatility * np.sqrt(dt))
    p = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    discount = np.exp(-rate * dt)

    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strikes[:, None] - prices, 0)
    for n in range(steps, 0, -1):
        prices[:n] *= up
        held = discount * (p * values[:, 1 : n + 1] + (1 - p) * values[:, :n])
        values[:, :n] = np.maximum(held, strikes[:, None] - prices[:n])
    return values[:, 0]


def option_chain(strikes, steps):
    return np.linspace(80, 120, strikes), 100.0, 1.0, 0.03, 0.25, steps


PROGRAMS = {
    "Black-Scholes": Case(black_scholes, options, (500_000,)),
    "Asian option": Case(asian_option, market, (5000, 252)),
    "American puts": Case(american_puts, option_chain, (40, 500)),
}
