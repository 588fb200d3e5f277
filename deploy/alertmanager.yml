# Shows alarms at 127.0.0.1:9093. Add your pager or chat under `receivers` to be woken by them.
route:
  receiver: operators
  group_by: [kind]
  group_wait: 10s
  group_interval: 30s
receivers:
  - name: operators
