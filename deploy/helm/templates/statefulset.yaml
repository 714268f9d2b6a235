{{- $secrets := include "firmlog.secrets" . | fromYaml -}}
{{- $volumes := dict "firmlog" .Values.storage -}}
{{- if .Values.storage.journal.size }}{{ $_ := set $volumes "firmlog-journal" .Values.storage.journal }}{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "firmlog.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "firmlog.name" . | quote }}
  # No member is ready until another has started.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "firmlog.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "firmlog.selector" . | nindent 8 }}
      annotations: {{ include "firmlog.strings" .Values.podAnnotations | fromYaml | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ include "firmlog.strings" .Values.nodeSelector | fromYaml | toJson }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        podAntiAffinity:
          {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "firmlog.selector" . | fromYaml)) }}
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $apart }}]
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $apart }}}]
          {{- end }}
      containers:
        - name: firmlogd
          image: {{ print .Values.image.repository ":" (include "firmlog.text" .Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [firmlogd]
          env:
            {{- include "firmlog.environment" . | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: metrics, containerPort: 7421}
            {{- if .Values.etcd.endpoints }}
            - {name: peers, containerPort: 7422}
            {{- end }}
            {{- if .Values.kafka.enabled }}
            - {name: kafka, containerPort: 9092}
            {{- end }}
          # It passes during recovery and copying, so there is no startup probe.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # An update or an eviction must wait until the last pod has caught up.
          readinessProbe:
            httpGet: {path: /in-sync, port: metrics}
            periodSeconds: 2
            successThreshold: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /run/firmlog}
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /var/lib/{{ $name }}}
            {{- end }}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/firmlog/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: run, emptyDir: {}}
        {{- range $folder, $name := $secrets }}
        - {name: {{ $folder }}, secret: {secretName: {{ quote $name }}, defaultMode: 288}} # 0440
        {{- end }}
  volumeClaimTemplates:
    {{- range $name, $volume := $volumes }}
    - metadata: {name: {{ $name }}}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $volume.size }}}}
        {{- with $volume.className }}
        storageClassName: {{ quote . }}
        {{- end }}
    {{- end }}
