# Prometheus alert rules for the metrics of `novapool status --metrics FILE`, run every few minutes.
groups:
  - name: novapool
    rules:
      - alert: NovapoolHostDead
        expr: novapool_host_dead == 1 unless on (fleet, host) novapool_host_guests == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} is down, and is not known to be empty."
          description: "Bring it back, or power it off and run `novapool evacuate {{ $labels.host }}`."
      - alert: NovapoolZoneDead
        expr: >-
          min by (fleet, zone) (novapool_host_dead) == 1
          and sum by (fleet, zone) (novapool_host_guests) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Every host of the zone {{ $labels.zone }} is down."
          description: "Its guests can be evacuated only once one of its hosts is back."
      - alert: NovapoolHostLeftDisabled
        expr: novapool_host_disabled == 1
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} has been disabled for a day."
          description: "`novapool status` says who disabled it."
      - alert: NovapoolHostUndrainable
        expr: novapool_host_undrainable == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} cannot be drained."
          description: "`novapool drain {{ $labels.host }} --dry-run` names the guests and the reason."
      - alert: NovapoolOldGuestsRemain
        expr: novapool_old_guests > 0 and novapool_old_guests >= novapool_old_guests offset 7d
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} guests have an earlier CPU, no fewer than a week ago."
          description: "`novapool status --old-guests` lists them by project and age."
      - alert: NovapoolFactsStale
        expr: sum by (fleet) (novapool_host_facts_stale) > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "The fleet's files are wrong about {{ $value }} hosts."
          description: "Run `novapool discover`, and commit the result."
      - alert: NovapoolCertificateEnds
        expr: novapool_host_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.host }} ends within a week."
          description: "After that, no guest can migrate from it or to it."
      - alert: NovapoolHostUnread
        expr: novapool_host_unread == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "libvirt on {{ $labels.host }} does not answer."
          description: "Its guests, facts and certificate are not being checked."
      - alert: NovapoolStatusSilent
        expr: time() - novapool_status_timestamp_seconds > 1800 or absent(novapool_status_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "`novapool status` has written no metrics for half an hour."
          description: "No other alert of novapool can fire. Run it by hand to see why."
