global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard look for this job name.
  - job_name: shoal
    static_configs:
      - targets: ["shoal:9464"]
