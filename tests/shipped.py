"""Where the hosts of the shipped stacks belong."""


def hosts(prefix, *numbers):
    return [f"{prefix}-{number:02}" for number in numbers]


_PLACES = {
    "dev": {
        "pool": {"default": hosts("dev", 1, 2, 3, 4), "epyc": hosts("dev", 5, 6)},
        "cpu": {
            "intel-6-85-7": hosts("dev", 1, 2),
            "intel-6-106-6": hosts("dev", 3, 4),
            "amd-23-49-0": hosts("dev", 5, 6),
        },
    },
    "staging": {
        "pool": {
            "default": hosts("stg", 1, 2, 5, 6),
            "vrouter": hosts("stg", 3, 4),
            "scratch": hosts("stg", 7, 8),
        },
        "cpu": {
            "skylake": hosts("stg", 1, 2),
            "icelake": hosts("stg", 3, 4),
            "milan": hosts("stg", 5, 6, 7, 8),
        },
    },
    "prod": {
        "pool": {
            "default": hosts("prd", 1, 2),
            "avx512": hosts("prd", 3, 4, 5, 6),
            "hpc": hosts("prd", 7, 8, 9, 10),
            "epyc": hosts("prd", 11, 12, 13, 14, 15, 16),
        },
        "cpu": {
            "intel-6-79-1": hosts("prd", 1, 2),
            "intel-6-85-7": hosts("prd", 3, 4),
            "intel-6-106-6": hosts("prd", 5, 6),
            "intel-6-143-8": hosts("prd", 7, 8, 9, 10),
            "amd-23-49-0": hosts("prd", 11, 12),
            "amd-25-1-1": hosts("prd", 13, 14, 15, 16),
        },
        "zone": {
            "room-a": hosts("prd", *range(1, 17, 2)),
            "room-b": hosts("prd", *range(2, 17, 2)),
        },
    },
}


def pools_of(stack):
    return _PLACES[stack]["pool"]


def zones_of(stack):
    return _PLACES[stack].get("zone", _PLACES[stack]["cpu"])


def aggregates_of(stack):
    """By their names without the fleet's."""
    return {
        f"{kind}-{subject}": members
        for kind, subjects in (_PLACES[stack] | {"zone": zones_of(stack)}).items()
        for subject, members in subjects.items()
    }
