rule_files: [../../../deploy/alerts/rules.yaml]
evaluation_interval: 1m
tests:
  - name: what needs a person pages once, however many replicas say so, and ends with its series
    interval: 1m
    input_series:
      - series: capk_blockers{namespace="staging",cluster="amber",reason="HostDown",severity="blocked",pod="a"}
        values: 3x5 stale
      - series: capk_blockers{namespace="staging",cluster="amber",reason="HostDown",severity="blocked",pod="b"}
        values: 3x5 stale
      - series: capk_blockers{namespace="staging",reason="WaitingForOwner",severity="blocked"}
        values: 1x5 stale
      - series: capk_blockers{namespace="staging",cluster="green",reason="WaitingForNode",severity="waiting"}
        values: 1x20
    alert_rule_test:
      - { eval_time: 1m, alertname: CapkBlocked }
      - eval_time: 2m
        alertname: CapkBlocked
        exp_alerts:
          - exp_labels: { namespace: staging, cluster: amber, reason: HostDown, severity: critical }
            exp_annotations:
              summary: "Cluster staging/amber needs a person: HostDown"
              description: "3 held up. Run: kubectl capk why cluster/amber -n staging"
          - exp_labels: { namespace: staging, reason: WaitingForOwner, severity: critical }
            exp_annotations:
              summary: "Cluster staging/ needs a person: WaitingForOwner"
              description: "1 held up. Run: kubectl capk why -n staging"
      - { eval_time: 7m, alertname: CapkBlocked }

  - name: what cannot be seen warns
    interval: 1m
    input_series:
      - series: capk_blockers{namespace="staging",cluster="blue",reason="Forbidden",severity="unknown"}
        values: 2x20
      - series: capk_source_stale{role="infra",cluster="capk-system/infra"}
        values: 1x20
      - series: capk_source_stale{role="management"}
        values: 0x20
    alert_rule_test:
      - { eval_time: 9m, alertname: CapkSourceStale }
      - eval_time: 10m
        alertname: CapkSourceStale
        exp_alerts:
          - exp_labels: { role: infra, cluster: capk-system/infra, severity: warning }
            exp_annotations:
              summary: "The infra cluster capk-system/infra cannot be followed, so its blockers may be out of date"
      - eval_time: 15m
        alertname: CapkCannotTell
        exp_alerts:
          - exp_labels: { namespace: staging, cluster: blue, reason: Forbidden, severity: warning }
            exp_annotations:
              summary: "Part of cluster staging/blue cannot be seen: Forbidden"
      - { eval_time: 20m, alertname: CapkWatchAbsent }

  - name: silence pages
    interval: 1m
    input_series:
      - series: capk_source_stale{role="management"}
        values: 0 stale
    alert_rule_test:
      - { eval_time: 10m, alertname: CapkWatchAbsent }
      - eval_time: 11m
        alertname: CapkWatchAbsent
        exp_alerts:
          - exp_labels: { role: management, severity: critical }
            exp_annotations:
              summary: "No metrics of kubectl capk why --watch arrive, so a stuck machine would page nobody"
