# Prometheus rules for the metrics of `why --watch`. Scrape those with `honor_labels: true`. See docs/alerts.md.
groups:
  - name: kubectl-capk
    rules:
      # Each reason has its own limit already, so `for` only rides out a flicker.
      - alert: CapkBlocked
        expr: max by (namespace, cluster, reason) (capk_blockers{severity="blocked"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Cluster {{ $labels.namespace }}/{{ $labels.cluster }} needs a person: {{ $labels.reason }}"
          description: "{{ $value }} held up. Run: kubectl capk why {{ with $labels.cluster }}cluster/{{ . }} {{ end }}-n {{ $labels.namespace }}"
      - alert: CapkCannotTell
        expr: max by (namespace, cluster, reason) (capk_blockers{severity="unknown"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Part of cluster {{ $labels.namespace }}/{{ $labels.cluster }} cannot be seen: {{ $labels.reason }}"
      - alert: CapkSourceStale
        expr: max by (role, cluster) (capk_source_stale) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.role }} cluster {{ with $labels.cluster }}{{ . }} {{ end }}cannot be followed, so its blockers may be out of date"
      # The management cluster has this series even while the fleet is empty.
      - alert: CapkWatchAbsent
        expr: absent(capk_source_stale{role="management"})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "No metrics of kubectl capk why --watch arrive, so a stuck machine would page nobody"
