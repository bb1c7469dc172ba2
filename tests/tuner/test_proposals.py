from autotune.search_space.knobs import Knob
from autotune.tuner.proposals import Proposals

KNOBS = {
    "tile": Knob("tile", (1, 2, 4, 8, 16, 32), 1),
    "unroll": Knob("unroll", (1, 2, 3, 4), 1),
    "pack": Knob("pack", (False, True), False),
}
DEFAULT = {name: knob.default for name, knob in KNOBS.items()}


def proposed(seed):
    proposals, configs = Proposals(KNOBS, seed), []
    proposals.tell(None, DEFAULT, 1.0)
    while proposal := proposals.ask():
        configs.append(config := proposal.params)
        proposals.tell(proposal, config, 1 / config["tile"] if config["unroll"] != 3 else None)
    return configs


def test_every_config_is_proposed_once_and_then_none():
    configs = [tuple(config.values()) for config in [DEFAULT, *proposed(0)]]
    assert len(configs) == len(set(configs)) == 6 * 4 * 2


def test_the_seed_decides_the_order():
    assert proposed(1) == proposed(1) != proposed(2)


def test_a_space_with_no_knob_has_nothing_beyond_its_default():
    proposals = Proposals({}, 0)
    proposals.tell(None, {}, 1.0)
    assert proposals.ask() is None
