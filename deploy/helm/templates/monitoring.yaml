{{- $monitoring := .Values.monitoring -}}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "firmlog.metadata" . | nindent 2 }}
    {{- include "firmlog.strings" $monitoring.labels | indent 4 }}
spec:
  # The rules expect the job to be named firmlog.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "firmlog.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # A pod's address changes, and with it would every series.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_name, __meta_kubernetes_namespace], separator: ., targetLabel: instance}
{{- end }}

{{- if $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "firmlog.metadata" . | nindent 2 }}
    {{- include "firmlog.strings" $monitoring.labels | indent 4 }}
spec:
  groups:
    {{- range $path, $_ := .Files.Glob "files/*.yml" }}
    {{- ($.Files.Get $path | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}

{{- if $monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "firmlog.metadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  firmlog.json: {{ .Files.Get "files/firmlog.json" | toJson }}
  firmlog-replication.json: {{ .Files.Get "files/replication.json" | toJson }}
{{- end }}
