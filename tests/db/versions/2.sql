BEGIN TRANSACTION;
CREATE TABLE autotune_version (
    version INTEGER NOT NULL
);
INSERT INTO "autotune_version" VALUES(2);
CREATE TABLE bests (
    group_id INTEGER NOT NULL,
    config JSON NOT NULL,
    time DOUBLE NOT NULL,
    default_time DOUBLE NOT NULL,
    created DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL,
    "default" JSON,
    profile JSON,
    PRIMARY KEY (group_id),
    FOREIGN KEY(group_id) REFERENCES groups (id)
);
INSERT INTO "bests" VALUES(1,'{"tile": 8}',1.0,2.0,'2027-01-02 14:25:31.000000','{}',NULL);
CREATE TABLE groups (
    id INTEGER NOT NULL,
    digest VARCHAR(64) NOT NULL,
    machine_id INTEGER NOT NULL,
    space VARCHAR(64) NOT NULL,
    family VARCHAR(64),
    shape JSON,
    PRIMARY KEY (id),
    UNIQUE (digest, machine_id, space),
    FOREIGN KEY(machine_id) REFERENCES machines (id)
);
INSERT INTO "groups" VALUES(1,'group',1,'space','family','[8, 8]');
CREATE TABLE machines (
    id INTEGER NOT NULL,
    cpu VARCHAR(64) NOT NULL,
    features VARCHAR(64) NOT NULL,
    threads INTEGER NOT NULL,
    PRIMARY KEY (id),
    UNIQUE (cpu, features, threads)
);
INSERT INTO "machines" VALUES(1,'znver4','features',2);
CREATE TABLE parts (
    workload_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    group_id INTEGER NOT NULL,
    prefix VARCHAR(16) NOT NULL,
    uses INTEGER NOT NULL,
    PRIMARY KEY (workload_id, position),
    FOREIGN KEY(workload_id) REFERENCES workloads (id),
    FOREIGN KEY(group_id) REFERENCES groups (id)
);
INSERT INTO "parts" VALUES(1,0,1,'',1);
CREATE TABLE trials (
    id INTEGER NOT NULL,
    group_id INTEGER NOT NULL,
    config JSON NOT NULL,
    status VARCHAR(16) NOT NULL,
    time DOUBLE,
    error TEXT,
    created DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL,
    code VARCHAR(64),
    PRIMARY KEY (id),
    FOREIGN KEY(group_id) REFERENCES groups (id)
);
INSERT INTO "trials" VALUES(1,1,'{"tile": 8}','ok',1.0,NULL,'2027-01-02 14:25:31.000000','code');
INSERT INTO "trials" VALUES(2,1,'{"tile": 1}','crashed',NULL,'SIGSEGV','2027-01-02 14:25:31.000000',NULL);
CREATE TABLE workloads (
    id INTEGER NOT NULL,
    digest VARCHAR(64) NOT NULL,
    machine_id INTEGER NOT NULL,
    description TEXT,
    PRIMARY KEY (id),
    UNIQUE (digest, machine_id),
    FOREIGN KEY(machine_id) REFERENCES machines (id)
);
INSERT INTO "workloads" VALUES(1,'key',1,'f 8x8');
CREATE INDEX ix_groups_family ON groups (family);
CREATE INDEX ix_trials_group_id ON trials (group_id);
COMMIT;
