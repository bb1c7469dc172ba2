import math

import numpy as np
import optuna
import pytest

import autotune as at
from autotune.search_space.knobs import Knob
from autotune.tuner.effects import Effects
from autotune.tuner.proposals import Proposals
from autotune.tuner.sampler import Guided


def space_of(**choices):
    kernel = at.jit(lambda x: x + 1)
    kernel.template(lambda s, knobs: [knobs.choice(*knob) for knob in choices.items()])
    (space,) = at.space(kernel.workload(np.ones(8))).parts.values()
    return space


SPACE = {"tile": (1, 2, 4, 8, 16, 32), "unroll": (1, 2, 3, 4), "pack": (False, True)}


def proposed(space, seed, time, strategy=Guided, most=math.inf):
    proposals, configs = Proposals(space, strategy, seed), [space.default]
    proposals.tell(space.default, time(space.default))
    while len(configs) < most and (proposal := proposals.ask()):
        configs.append(proposal.config)
        proposals.tell(proposal.config, time(proposal.config), proposal)
    return configs


def by_tile(config):
    return 1 / config["tile"] if config["unroll"] != 3 else None


@pytest.mark.parametrize("strategy", [Guided, lambda _, seed: optuna.samplers.RandomSampler(seed)])
def test_every_config_is_proposed_once_and_then_none(strategy):
    configs = [tuple(each.values()) for each in proposed(space_of(**SPACE), 0, by_tile, strategy)]
    assert len(configs) == len(set(configs)) == 6 * 4 * 2


def test_the_seed_decides_the_order():
    first, again, other = (proposed(space_of(**SPACE), seed, by_tile) for seed in (1, 1, 2))
    assert first == again != other


def test_a_space_with_no_knob_has_nothing_beyond_its_default():
    assert proposed(space_of(), 0, lambda _: 1.0) == [{}]


def test_a_hint_is_tried_first():
    space, hint = space_of(**SPACE), {"tile": 32, "unroll": 4, "pack": True}
    proposals = Proposals(space, Guided, 0)
    proposals.start_from(hint)
    assert proposals.ask().config == hint


def test_hints_that_turn_out_to_be_known_do_not_end_the_search():
    space = space_of(**SPACE)
    proposals = Proposals(space, Guided, 0)
    for _ in range(8):
        proposals.start_from(space.default)
    proposals.tell(space.default, 1.0)
    assert proposals.ask().config != space.default


def test_a_search_ends_with_single_steps_from_the_champion():
    space, champion = space_of(**SPACE), {"tile": 8, "unroll": 1, "pack": True}
    proposals = Proposals(space, Guided, 0)
    proposals.tell(champion, 1.0)
    proposals.close_in_on(champion)
    steps = [("tile", 4), ("tile", 16), ("unroll", 2), ("pack", False)]
    asked = [proposals.ask().config for _ in steps]
    assert all(champion | dict([step]) in asked for step in steps)


@pytest.mark.parametrize("seed", range(3))
def test_the_bottom_of_a_bowl_is_found_among_a_million_configs(seed):
    def time(config):
        return 1 + sum(abs(value - 3) for value in config.values()) / 20

    space = space_of(**dict.fromkeys("abcdef", range(10)))
    assert min(map(time, proposed(space, seed, time, most=120))) == 1


def test_the_model_learns_which_knob_matters():
    knobs = {name: Knob(name, (False, True), False) for name in ("matters", "idle")}
    effects = Effects(knobs)
    for matters, idle in [(False, False), (True, False), (False, True), (True, True)] * 3:
        effects.learn({"matters": matters, "idle": idle}, -9.0, 0.2 * matters)
    off = dict.fromkeys(knobs, False)
    changes, _ = effects.changes([(off, off | {name: True}) for name in knobs])
    np.testing.assert_allclose(changes, [0.2, 0], atol=0.02)
