# Clients find the leader by themselves, so they need the pods' names and no balancer.
apiVersion: v1
kind: Service
metadata:
  {{- include "firmlog.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # Members must meet before they are ready, and a full daemon must be reached to be trimmed.
  publishNotReadyAddresses: true
  selector:
    {{- include "firmlog.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7420}
    {{- if .Values.kafka.enabled }}
    - {name: kafka, port: 9092}
    {{- end }}
