INSERT INTO tenants (name) VALUES ('First customer');
INSERT INTO users (tenant_id, role, token) VALUES (1, 'admin', 'first-customer');
