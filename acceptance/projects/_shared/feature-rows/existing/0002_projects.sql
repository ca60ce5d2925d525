INSERT INTO projects (tenant_id, owner_id, name) VALUES (1, 1, 'Warehouse'), (1, 1, 'Website');
