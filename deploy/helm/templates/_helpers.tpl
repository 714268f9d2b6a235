{{/* A StatefulSet's name must leave room for the hash in its pods' label. */}}
{{- define "firmlog.name" -}}
{{- contains "firmlog" .Release.Name | ternary .Release.Name (print .Release.Name "-firmlog") | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "firmlog.domain" -}}
{{ include "firmlog.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "firmlog.selector" -}}
app.kubernetes.io/name: firmlog
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{- define "firmlog.metadata" -}}
name: {{ include "firmlog.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "firmlog.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Helm reads a number in a file as a float, and would write 2e+07. */}}
{{- define "firmlog.text" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else }}{{ . }}{{ end -}}
{{- end -}}

{{/* A map with its values as strings, which Kubernetes demands of labels and the like. */}}
{{- define "firmlog.strings" -}}
{{- range $name, $value := . }}
{{ quote $name }}: {{ include "firmlog.text" $value | quote }}
{{- end }}
{{- end -}}

{{/* Not empty if the daemon listens beyond loopback. */}}
{{- define "firmlog.isOpen" -}}
{{- with .Values.security -}}
{{- if or .insecure .tlsSecret .accessSecret .clientCertificates -}}
{{- if not (or .insecure (and .tlsSecret (or .accessSecret .clientCertificates))) -}}
{{- fail "to serve the network, set security.tlsSecret with security.accessSecret or security.clientCertificates, or else security.insecure" -}}
{{- end -}}
true
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Each secret that is given, by its folder in /etc/firmlog. */}}
{{- define "firmlog.secrets" -}}
{{- $security := .Values.security -}}
{{- range $folder, $name := dict "tls" $security.tlsSecret "access" $security.accessSecret "peer" $security.peerTlsSecret "etcd" .Values.etcd.tlsSecret "aws" .Values.tier.credentialsSecret }}
{{- if $name }}
{{ $folder }}: {{ quote $name }}
{{- end }}
{{- end }}
{{- end -}}
