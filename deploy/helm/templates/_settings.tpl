{{/* firmlogd's settings. Kubernetes expands $(POD_NAME). */}}
{{- define "firmlog.settings" -}}
{{- $security := .Values.security -}}
{{- $isOpen := include "firmlog.isOpen" . -}}
{{- $host := empty $isOpen | ternary "127.0.0.1" "0.0.0.0" -}}
{{- $self := print "$(POD_NAME)." (include "firmlog.domain" .) -}}
{{/* The volume's top is root's, and may have lost+found. */}}
data: /var/lib/firmlog/store
socket: /run/firmlog/firmlog.sock
listen: {{ $host }}:7420
metrics: 0.0.0.0:7421
public-probes: true
public-metrics: {{ .Values.monitoring.podMonitor }}
insecure: {{ $security.insecure }}
{{- if .Values.storage.journal.size }}
journal: /var/lib/firmlog-journal/journal
{{- end }}
{{- if $security.tlsSecret }}
tls-cert: /etc/firmlog/tls/tls.crt
tls-key: /etc/firmlog/tls/tls.key
{{- end }}
{{- if $security.clientCertificates }}
tls-client-ca: /etc/firmlog/tls/ca.crt
{{- end }}
{{- if $security.accessSecret }}
access: /etc/firmlog/access/access
{{- end }}
{{- if .Values.kafka.enabled }}
kafka-listen: {{ $host }}:9092
{{- if $isOpen }}
kafka-advertise: {{ print $self ":9092" | quote }}
{{- end }}
{{- end }}
{{- with .Values.tier.url }}
tier: {{ replace "$" "$$" . | quote }}
{{- end }}
{{- with .Values.tier.endpoint }}
tier-endpoint: {{ quote . }}
{{- end }}

{{- if .Values.etcd.endpoints }}
{{- if not (and $isOpen (or $security.peerTlsSecret $security.insecure)) }}
{{- fail "a group needs security.tlsSecret and security.peerTlsSecret, or else security.insecure" }}
{{- end }}
group: {{ .Values.etcd.group | default (print .Release.Namespace "." (include "firmlog.name" .)) | quote }}
member: $(POD_NAME)
etcd: {{ join "," .Values.etcd.endpoints | quote }}
{{- /* Only the first pod can have a single daemon's store, which an empty group would shut out. */}}
founder: {{ print (include "firmlog.name" .) "-0" | quote }}
advertise: {{ print $self ":7420" | quote }}
peer-listen: 0.0.0.0:7422
peer-advertise: {{ print $self ":7422" | quote }}
{{- if $security.peerTlsSecret }}
peer-tls-ca: /etc/firmlog/peer/ca.crt
peer-tls-cert: /etc/firmlog/peer/tls.crt
peer-tls-key: /etc/firmlog/peer/tls.key
{{- end }}
{{- if .Values.etcd.tlsSecret }}
etcd-tls-ca: /etc/firmlog/etcd/ca.crt
{{- end }}
{{- if .Values.etcd.clientCertificate }}
etcd-tls-cert: /etc/firmlog/etcd/tls.crt
etcd-tls-key: /etc/firmlog/etcd/tls.key
{{- end }}
{{- else if gt (int .Values.replicas) 1 }}
{{- fail "more than one replica needs etcd.endpoints, or each would have a store of its own" }}
{{- end }}
{{- end -}}

{{- define "firmlog.environment" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- {name: FIRMLOG_SERVER, value: "unix:"}
{{- $settings := include "firmlog.settings" . | fromYaml }}
{{- range $name, $value := .Values.settings }}
{{- $name = lower $name | replace "_" "-" }}
{{- /* YAML reads on and off as true and false. */}}
{{- if and (kindIs "bool" $value) (not (has $name (list "insecure" "bootstrap" "public-metrics" "public-probes"))) }}
{{- $value = ternary "on" "off" $value }}
{{- end }}
{{- $_ := set $settings $name (include "firmlog.text" $value) }}
{{- end }}
{{- if and $settings.group (eq (int .Values.replicas) 1) (ne (get $settings "min-in-sync") "1") }}
{{- fail "a group of one takes no appends: set replicas to 3, or leave out etcd.endpoints" }}
{{- end }}
{{- range $name, $value := $settings }}
- {name: {{ print "FIRMLOGD_" (upper $name | replace "-" "_") | quote }}, value: {{ quote $value }}}
{{- end }}
{{- with .Values.tier.region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- if .Values.tier.credentialsSecret }}
- {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/firmlog/aws/credentials}
{{- end }}
{{- end -}}
