rule_files: [alerts.yml]
scrape_configs:
  - job_name: bobbin
    scheme: https
    authorization: {credentials_file: bobbin.token}
    tls_config: {ca_file: bobbin-ca.pem}
    static_configs: &managers
      - targets: ["a.example.org:8032", "b.example.org:8032"]
  - job_name: bobbin-nodes
    metrics_path: /metrics/nodes
    scheme: https
    authorization: {credentials_file: bobbin.token}
    tls_config: {ca_file: bobbin-ca.pem}
    static_configs: *managers
    metric_relabel_configs:
      - {source_labels: [node], target_label: instance}
