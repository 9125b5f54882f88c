# Alerts for one Bobbin cluster, scraped as in prometheus.yml.
groups:
  - name: bobbin
    rules:
      - alert: BobbinNoActiveResourceManager
        expr: absent(bobbin_rm_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ResourceManager is active, so nothing new starts. Their logs say why.

      - alert: BobbinResourceManagerDown
        expr: up{job="bobbin"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ResourceManager at {{ $labels.instance }} does not answer.

      - alert: BobbinCannotStoreState
        expr: bobbin_rm_state_writable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store the cluster's state. Its disk or etcd is full or away."

      - alert: BobbinSlowCommits
        expr: histogram_quantile(0.9, rate(bobbin_state_commit_seconds_bucket[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over half a second to store a change. Look at its disk, or etcd's."

      - alert: BobbinConfigDiffers
        expr: bobbin_rm_config_differs == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The config file of {{ $labels.instance }} is not the one in force. See `bobbin admin config`.

      - alert: BobbinNodesOutOfService
        expr: max by (state) (bobbin_nodes{state=~"lost|unhealthy"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that are {{ $labels.state }}: {{ $value }}. See `bobbin node list`."

      - alert: BobbinNodeUnreachable
        expr: bobbin_node_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is in the cluster, but the ResourceManager cannot call it.

      - alert: BobbinLogsNotKept
        expr: bobbin_node_logs_waiting > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} cannot hand its logs to the history. Look at blob_dir.

      # The histogram has a wait only once it has ended, so BobbinLongQueueWaits misses one that never does.
      - alert: BobbinQueueStarved
        expr: max by (queue) (bobbin_queue_oldest_wait_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: An application in queue {{ $labels.queue }} has waited over 15 minutes to start. See `bobbin app why`.

      - alert: BobbinLongQueueWaits
        expr: histogram_quantile(0.9, sum by (queue, le) (rate(bobbin_queue_wait_seconds_bucket[30m]))) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the waits in queue {{ $labels.queue }} take over five minutes.

      # Daemons renew their own certificates. These are the ones that an operator must replace.
      - alert: BobbinCertificateExpiresSoon
        expr: bobbin_certificate_expiry_timestamp_seconds{certificate!="daemon"} - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} has under two weeks left.

      - alert: BobbinCertificateExpiring
        expr: bobbin_certificate_expiry_timestamp_seconds - time() < 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} has under a day left.
