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
              summary: "staging/amber needs a person: HostDown"
              description: "3 held up. Run: kubectl capk why cluster/amber -n staging"
          - exp_labels: { namespace: staging, reason: WaitingForOwner, severity: critical }
            exp_annotations:
              summary: "staging needs a person: WaitingForOwner"
              description: "1 held up. Run: kubectl capk why -n staging"
      - { eval_time: 12m, alertname: CapkBlocked }

  - name: a page outlasts a restart of the watch
    interval: 1m
    input_series:
      - series: capk_blockers{namespace="staging",cluster="amber",reason="HostDown",severity="blocked"}
        values: 1x3 stale _ 1x3
    alert_rule_test:
      - eval_time: 6m
        alertname: CapkBlocked
        exp_alerts:
          - exp_labels: { namespace: staging, cluster: amber, reason: HostDown, severity: critical }
            exp_annotations:
              summary: "staging/amber needs a person: HostDown"
              description: "1 held up. Run: kubectl capk why cluster/amber -n staging"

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
              summary: "Part of staging/blue cannot be seen: Forbidden"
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
        exp_alerts: &blind
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "kubectl capk why --watch sends no metrics or cannot follow the management cluster, so a stuck machine would page nobody"

  - name: a watch that has lost the management cluster pages, although its metrics arrive
    interval: 1m
    input_series:
      - series: capk_source_stale{role="management"}
        values: 0 1x20
    alert_rule_test:
      - { eval_time: 11m, alertname: CapkWatchAbsent, exp_alerts: *blind }
      - { eval_time: 11m, alertname: CapkSourceStale }
