build: image
env:
  DATABASE_URL: postgresql://projects@127.0.0.1/postgres
  CACHE_URL: redis://127.0.0.1:6379
services:
  - name: postgres
    command: cp -R /opt/cluster /tmp/cluster && postgres -D /tmp/cluster -h 127.0.0.1 -k /tmp -F -B 16MB
    ready: pg_isready --host 127.0.0.1 --username projects --dbname postgres
  - name: redis
    command: redis-server --bind 127.0.0.1 --save ''
    ready: redis-cli ping
  - name: app
    candidate: true
    command: python3 migrate.py && python3 serve.py
    ready: bash -c 'true </dev/tcp/127.0.0.1/8000'
    start_timeout_s: 30
limits:
  memory_mb: 1024
  processes: 512
  timeout_s: 120
