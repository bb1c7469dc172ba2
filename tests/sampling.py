import autotune as at


def under_sampled_configs(kernel, *args, samples=4, **kwargs):
    """The kernel's result under its default config, then under some drawn at random."""
    workload = kernel.workload(*args, **kwargs)
    space = at.space(workload)
    for config in [space.default(), *map(space.sample, range(samples))]:
        yield at.compile(workload, config=config)(*args, **kwargs)
