CREATE TABLE projects (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id bigint NOT NULL REFERENCES tenants,
    owner_id bigint NOT NULL REFERENCES users,
    name text NOT NULL
);

CREATE INDEX ON projects (tenant_id);
