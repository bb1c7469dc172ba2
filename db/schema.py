"""The tables."""

from sqlalchemy import (
    JSON,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    func,
)

VERSION = 1

metadata = MetaData()

version = Table("autotune_version", metadata, Column("version", Integer, nullable=False))

machines = Table(
    "machines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cpu", String(64), nullable=False),
    Column("features", String(64), nullable=False),
    Column("threads", Integer, nullable=False),
    UniqueConstraint("cpu", "features", "threads"),
)

# A fusion group, under one version of its search space, on one machine.
groups = Table(
    "groups",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("machine_id", ForeignKey(machines.c.id), nullable=False),
    Column("space", String(64), nullable=False),
    UniqueConstraint("digest", "machine_id", "space"),
)

workloads = Table(
    "workloads",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("machine_id", ForeignKey(machines.c.id), nullable=False),
    Column("description", Text),
    UniqueConstraint("digest", "machine_id"),
)

parts = Table(
    "parts",
    metadata,
    Column("workload_id", ForeignKey(workloads.c.id), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("group_id", ForeignKey(groups.c.id), nullable=False),
    Column("prefix", String(16), nullable=False),
    Column("uses", Integer, nullable=False),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("group_id", ForeignKey(groups.c.id), nullable=False, index=True),
    Column("config", JSON, nullable=False),
    Column("status", String(16), nullable=False),
    Column("time", Double),
    Column("error", Text),
    Column("created", DateTime, nullable=False, server_default=func.now()),
)

bests = Table(
    "bests",
    metadata,
    Column("group_id", ForeignKey(groups.c.id), primary_key=True),
    Column("config", JSON, nullable=False),
    Column("time", Double, nullable=False),
    Column("default_time", Double, nullable=False),
    Column("created", DateTime, nullable=False, server_default=func.now()),
)
