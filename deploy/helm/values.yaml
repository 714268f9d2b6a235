image:
  # Where you have pushed it.
  repository: firmlog
  # By default, the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one, and at most seven, need etcd. Three go on while one is away.
replicas: 1

etcd:
  # Each is HOST:PORT. With any, the pods form a group.
  endpoints: []
  # The group's name there. By default, NAMESPACE.NAME.
  group: ""
  # For TLS: a secret with ca.crt.
  tlsSecret: ""
  # Whether that secret also has tls.crt and tls.key, to show to etcd.
  clientCertificate: false

# With none of these, the daemon listens only on its pod's loopback.
security:
  # A secret with tls.crt and tls.key, for clients.
  tlsSecret: ""
  # Whether clients need a certificate from that secret's ca.crt.
  clientCertificates: false
  # A secret whose key `access` is the access file.
  accessSecret: ""
  # For a group: a secret with ca.crt, tls.crt and tls.key, of an authority that
  # serves nothing else.
  peerTlsSecret: ""
  # Serves the cluster's network without them. Whoever can reach it may do anything.
  insecure: false

storage:
  size: 10Gi
  # By default, the cluster's.
  className: ""
  # With a size, the journal has a volume of its own.
  journal:
    size: ""
    className: ""

kafka:
  enabled: false

tier:
  # s3://BUCKET/PREFIX
  url: ""
  endpoint: ""
  region: ""
  # A secret whose key `credentials` is AWS's shared credentials file.
  credentialsSecret: ""

monitoring:
  # For the Prometheus operator. Whoever can reach a pod then sees the names of logs.
  podMonitor: false
  rules: false
  # The labels by which your Prometheus selects those two.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboards: false

# Any other setting of firmlogd, such as `journal-size: 1GiB`.
settings: {}

# `required` keeps pods on separate nodes, and `preferred` only tries.
antiAffinity: required
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []
podAnnotations: {}
clusterDomain: cluster.local
