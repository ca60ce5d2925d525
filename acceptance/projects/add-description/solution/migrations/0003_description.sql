ALTER TABLE projects ADD COLUMN description text NOT NULL DEFAULT '';
