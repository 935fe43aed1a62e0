# Prometheus rules for the metrics of `why --watch`. Scrape those with `honor_labels: true`. See docs/alerts.md.
groups:
  - name: kubectl-capk
    rules:
      # Each reason has its own limit already, so `for` only rides out a flicker.
      # Without `keep_firing_for`, a restart of the pod or a VM's next try would resolve it and page anew.
      - alert: CapkBlocked
        expr: max by (namespace, cluster, reason) (capk_blockers{severity="blocked"}) > 0
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.namespace }}{{ with $labels.cluster }}/{{ . }}{{ end }} needs a person: {{ $labels.reason }}"
          description: "{{ $value }} held up. Run: kubectl capk why {{ with $labels.cluster }}cluster/{{ . }} {{ end }}-n {{ $labels.namespace }}"
      - alert: CapkCannotTell
        expr: max by (namespace, cluster, reason) (capk_blockers{severity="unknown"}) > 0
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Part of {{ $labels.namespace }}{{ with $labels.cluster }}/{{ . }}{{ end }} cannot be seen: {{ $labels.reason }}"
      - alert: CapkSourceStale
        expr: max by (role, cluster) (capk_source_stale{role!="management"}) == 1
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.role }} cluster {{ with $labels.cluster }}{{ . }} {{ end }}cannot be followed, so its blockers may be out of date"
      # The management cluster has this series even while the fleet is empty.
      - alert: CapkWatchAbsent
        expr: absent(capk_source_stale{role="management"} == 0)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "kubectl capk why --watch sends no metrics or cannot follow the management cluster, so a stuck machine would page nobody"
