# Scrapes a firmlogd on this host. The alerts expect the job to be named firmlog.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml
  - postgres-alerts.yml
  - replication-alerts.yml

scrape_configs:
  - job_name: firmlog
    static_configs:
      - targets: ["127.0.0.1:7421"]
